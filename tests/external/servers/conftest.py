"""Puts pixgate in front of each server in turn, with the model that a test module names in its `model` fixture."""

from collections.abc import Iterator

import pytest

import rig
from loopback import free_port, raise_loopback
from routes import Route

SERVERS = {
    "llama.cpp": (rig.llama_cpp, [Route.CHAT, Route.RESPONSES, Route.ANTHROPIC]),
    "ollama": (rig.ollama, list(Route)),
}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "slow: needs the whole vision model")
    config.addinivalue_line("markers", "whisper: needs whisper.cpp")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    # The worker processes share the namespace of the one that starts them.
    if not hasattr(session.config, "workerinput"):
        raise_loopback()


@pytest.fixture(scope="module", params=SERVERS)
def site(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, model: rig.Model
) -> Iterator[rig.Site]:
    """pixgate has no config, and the server is not on its usual port. So pixgate has to recognise it."""
    start, routes = SERVERS[request.param]
    home, port = tmp_path_factory.mktemp("home"), free_port()
    url = f"http://127.0.0.1:{port}"
    with start(home, model, port), rig.pixgate(home, "--upstream", url) as pixgate_port:
        yield rig.Site(request.param, url, routes, model, home, pixgate_port)
