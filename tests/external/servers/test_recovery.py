"""pixgate is given a wrong profile, so the servers really refuse, and probes have to find the cause."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

import rig
from routes import File, Route, from_tool, from_user, request
from samples import png, text_pdf, webp

WORDS = ["HALL 2468"]


@pytest.fixture(scope="module", params=[rig.TEXT_ONLY, rig.SHORT_VISION], ids=lambda model: model.name)
def model(request: pytest.FixtureRequest) -> rig.Model:
    assert isinstance(request.param, rig.Model)
    return request.param


@pytest.fixture
def misled(site: rig.Site, tmp_path: Path) -> Iterator[rig.Site]:
    """Both profiles send every format in every position. With OpenAI's, pixgate does not ask whether the model sees."""
    (tmp_path / "config.yaml").write_text("profile: openai" if site.model == rig.TEXT_ONLY else "profile: generic")
    with rig.pixgate(tmp_path, "--upstream", f"{site.url}/v1") as port:
        yield replace(site, home=tmp_path, pixgate_port=port)


def heal(site: rig.Site, route: Route, file: File, *, in_tool: bool = False, stream: bool = False) -> str:
    """Returns what was learned. Only a 500 that names no cause may take a second try, and the next turn takes none."""
    messages = (from_tool if in_tool else from_user)(route, [file])
    body = request(route, site.model.name, messages) | {"stream": stream}
    response = rig.send(site.pixgate_port, route, body)
    for _ in range(2):
        if response.status == 500:
            response = rig.send(site.pixgate_port, route, body)
    assert response.status == 200, response
    assert "recovered" in response.report, response
    again = rig.send(site.pixgate_port, route, body)
    assert again.status == 200, again
    assert "recovered" not in again.report, again
    return rig.pixgate_output(site.home, "models")


def only(site: rig.Site, model: rig.Model, *servers: str) -> None:
    if site.model != model or site.server not in servers:
        pytest.skip("this server and model do not refuse it")


@pytest.mark.parametrize("stream", [False, True])
def test_a_text_only_model_is_found(misled: rig.Site, stream: bool) -> None:
    only(misled, rig.TEXT_ONLY, "llama.cpp")
    assert "learned: text-only" in heal(misled, Route.CHAT, png(WORDS), stream=stream)


def test_a_pdf_is_converted(misled: rig.Site) -> None:
    only(misled, rig.TEXT_ONLY, "llama.cpp", "ollama")
    assert "learned: takes no PDF" in heal(misled, Route.CHAT, text_pdf(WORDS), stream=True)


def test_webp_is_encoded_anew(misled: rig.Site) -> None:
    only(misled, rig.SHORT_VISION, "llama.cpp", "ollama")
    assert "learned: refuses image/webp" in heal(misled, Route.CHAT, webp(WORDS))


def test_a_tools_image_is_moved(misled: rig.Site) -> None:
    only(misled, rig.SHORT_VISION, "llama.cpp")
    assert "learned: takes no images in tool messages" in heal(misled, Route.RESPONSES, png(WORDS), in_tool=True)
