"""Starts the servers and pixgate. The network namespace is new, so every port is free."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Self

from loopback import free_port
from routes import File, Json, Route, prompt_tokens, request

PIXGATE = os.environ["PIXGATE"]
TOOLS = Path(os.environ["TOOLS"])
MODELS = TOOLS / "gguf"
OLLAMA = TOOLS / "ollama/bin/ollama"

# No case is timed. This only keeps a broken one from hanging.
PATIENCE_SECONDS = 900

# Ollama does not run the Jinja templates in the GGUF files.
TEXT_TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
VISION_TEMPLATE = "<|im_start|>{{ range .Messages }}User:{{ .Content }}<end_of_utterance>\n{{ end }}Assistant:"


@dataclass(frozen=True)
class Model:
    name: str
    weights: str
    encoder: str | None
    ollama_template: str


TEXT_ONLY = Model("text-only", "text.gguf", None, TEXT_TEMPLATE)
VISION = Model("vision", "vision.gguf", "whole-encoder.gguf", VISION_TEMPLATE)
# This one cannot tell what an image shows, so only its count of prompt tokens means anything.
SHORT_VISION = Model("short-vision", "vision.gguf", "short-encoder.gguf", VISION_TEMPLATE)


@dataclass(frozen=True)
class Response:
    status: int
    body: str
    # The header in which pixgate says what it did.
    report: str

    def json(self) -> Json:
        assert self.status == 200, self
        return dict(json.loads(self.body))


@dataclass(frozen=True)
class Site:
    """A server that runs one model, with pixgate in front of it."""

    server: str
    url: str
    routes: list[Route]
    model: Model
    home: Path
    pixgate_port: int

    def without(self, route: Route) -> Self:
        return replace(self, routes=[own for own in self.routes if own != route])

    def ask(self, route: Route, messages: list[Json], max_tokens: int = 1) -> Response:
        """The server must take the first request that pixgate sends it, and nothing may be left out."""
        response = send(self.pixgate_port, route, request(route, self.model.name, messages, max_tokens))
        assert response.status == 200, (route, response)
        assert "omitted" not in response.report and "recovered" not in response.report, (route, response)
        return response

    def count_tokens(self, messages: Callable[[Route, list[File]], list[Json]], files: list[File]) -> dict[Route, int]:
        """The prompt tokens that the server reports on each of its routes."""
        return {route: prompt_tokens(route, self.ask(route, messages(route, files)).json()) for route in self.routes}


def send(port: int, path: str, body: Json | None = None) -> Response:
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    try:
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, json.dumps(body), {"content-type": "application/json"})
        response = connection.getresponse()
        return Response(response.status, response.read().decode(), response.getheader("x-pixgate-report", ""))
    finally:
        connection.close()


@contextmanager
def llama_cpp(home: Path, model: Model, port: int) -> Iterator[None]:
    command = [str(TOOLS / "llama.cpp/bin/llama-server"), "--port", str(port), "--model", str(MODELS / model.weights)]
    command += ["--threads", "1", "--parallel", "1", "--ctx-size", "8192", "--no-warmup"]
    # conda-forge's build is slow with 16-bit numbers, which flash attention and the default cache use.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32"]
    if model.encoder:
        command += ["--mmproj", str(MODELS / model.encoder)]
    with running(command, home, {}, port, "/health"):
        yield


@contextmanager
def ollama(home: Path, model: Model, port: int) -> Iterator[None]:
    variables = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(TOOLS / "ollama-models" / model.name),
        "OLLAMA_NO_CLOUD": "1",
        # Half of the default context holds the image of only one page.
        "OLLAMA_CONTEXT_LENGTH": "8192",
    }
    lines = [f"FROM {MODELS / file}" for file in (model.weights, model.encoder) if file]
    lines += [f'TEMPLATE """{model.ollama_template}"""', "PARAMETER num_thread 1"]
    (home / "Modelfile").write_text("\n".join(lines))
    with running([str(OLLAMA), "serve"], home, variables, port, "/"):
        create = [str(OLLAMA), "create", model.name]
        subprocess.run(create, cwd=home, env=environment(home, variables), check=True, timeout=PATIENCE_SECONDS)
        yield


@contextmanager
def pixgate(home: Path, *flags: str) -> Iterator[int]:
    """Yields its port. It reads `config.yaml` in `home`, and keeps its store there."""
    port = free_port()
    command = [PIXGATE, "serve", "--listen", f"127.0.0.1:{port}", *flags]
    with running(command, home, pixgate_variables(home), port, "/_pixgate/healthz"):
        yield port


def pixgate_output(home: Path, *arguments: str) -> str:
    variables = environment(home, pixgate_variables(home))
    finished = subprocess.run([PIXGATE, *arguments], env=variables, capture_output=True, text=True)
    assert finished.returncode == 0, finished
    return finished.stdout


def pixgate_variables(home: Path) -> dict[str, str]:
    config = home / "config.yaml"
    config.touch()
    return {
        "PIXGATE_CONFIG": str(config),
        "PIXGATE_AUXILIARY_VISION_TIMEOUT": str(PATIENCE_SECONDS),
        "PIXGATE_LIMITS_IMAGE_TIME": str(PATIENCE_SECONDS),
    }


@contextmanager
def running(command: Sequence[str], home: Path, variables: dict[str, str], port: int, health: str) -> Iterator[None]:
    """pytest shows the program's output if a case fails."""
    with subprocess.Popen(command, cwd=home, env=environment(home, variables), process_group=0) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_healthy(port, health):
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.1)
            yield
        finally:
            # The group includes the process in which Ollama runs its model.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_healthy(port: int, path: str) -> bool:
    try:
        return send(port, path).status == 200
    except ConnectionError:
        return False


def environment(home: Path, variables: dict[str, str]) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(home), "OMP_NUM_THREADS": "1", **variables}
