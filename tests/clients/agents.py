"""Real agents, started by `pixgate run`, finish a turn with a 4K screenshot against the strict provider."""

import json
import re
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from PIL import Image

import provider
import rig
from cases import CASES, KEY, SCREENSHOT, Case
from provider import Provider, Request
from replies import Reply, ToolCall
from rig import require

REGION = (200, 160, 1400, 860)


def check(case: Case) -> str:
    script = zoom_in if case.zooms else partial(read_screenshot, case.tool)
    with (
        provider.serve(script, websocket=case.transport == "websocket") as upstream,
        provider.serve() as bystander,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        output = run(case, Path(home), {"{provider}": upstream.url, "{bystander}": bystander.url})
    require(not upstream.refusals, f"the provider refused: {upstream.refusals}")
    require(not bystander.requests, "a request went to a host that it was not meant for")
    require(provider.ANSWER in output, f"the answer was not shown:\n{output}")
    require(upstream.pictures, f"no picture arrived:\n{output}")
    for request in upstream.requests:
        require(any(KEY in value for value in request.headers.values()), f"{request.path} came without the key")
        require(not request.pictures or request.transport == case.transport, f"it came over {request.transport}")
    if case.zooms:
        return check_zoom(upstream)
    return "; ".join({rig.require_rendition(picture, screenshot()[0]) for picture in upstream.pictures})


def check_zoom(upstream: Provider) -> str:
    crop, wanted = upstream.pictures[-1], screenshot()[0].crop(REGION)
    require(crop.pixels.size == wanted.size, f"the last picture is {crop.pixels.size}, not the region at full size")
    return f"zoomed to {rig.require_rendition(crop, wanted)}"


def run(case: Case, home: Path, addresses: dict[str, str]) -> str:
    """Runs the agent in a project that holds the screenshot, and returns all that it printed."""

    def fill(text: str) -> str:
        for placeholder, address in addresses.items():
            text = text.replace(placeholder, address)
        return text

    project = home / "project"
    project.mkdir()
    (project / SCREENSHOT).write_bytes(screenshot()[1])
    for name, text in case.files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(fill(text))

    command = ["timeout", "--kill-after=5", "180", rig.PIXGATE, "run", *map(fill, case.command.split())]
    environment = rig.fresh_environment(home) | {name: fill(value) for name, value in case.env.items()}
    # A file, since a helper that outlives the agent would hold a pipe open.
    with tempfile.TemporaryFile("w+") as log:
        code = subprocess.call(command, cwd=project, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(0)
        output = log.read()
    require(code == 0, f"it exited with {code}:\n{output}")
    require("no request" not in output, f"it went past pixgate:\n{output}")
    return output


@cache
def screenshot() -> tuple[Image.Image, bytes]:
    image = rig.screenshot()
    return image, rig.encode(image, "PNG", compress_level=1)


def read_screenshot(tool: ToolCall | None, request: Request) -> Reply:
    """A model that opens the screenshot with the agent's own tool, once."""
    if tool and offers(request, tool.name) and not has_tool_result(request):
        return tool
    return provider.ANSWER


def zoom_in(request: Request) -> Reply:
    """A model that takes the handle from pixgate's note and asks for a region of that image."""
    handle = re.search(r"\bimg_[0-9a-f]{12,}", json.dumps(request.body))
    if not handle or has_tool_result(request):
        return provider.ANSWER
    arguments = {"image_url": handle[0], "question": "What does the code say?", "region": REGION}
    for name in ("mcp__pixgate__vision_analyze", "pixgate_vision_analyze"):
        if offers(request, name):
            return ToolCall(name, arguments)
    return ToolCall("vision_analyze", arguments, namespace="mcp__pixgate")


def offers(request: Request, tool: str) -> bool:
    return any(entry.get("name") == tool for entry in provider.objects(request.body.get("tools")))


def has_tool_result(request: Request) -> bool:
    return any(
        part.get("type") in ("function_call_output", "tool_result")
        or part.get("role") == "tool"
        or "functionResponse" in part
        for part in provider.objects([value for key, value in request.body.items() if key != "tools"])
    )


def select(wanted: list[str]) -> dict[str, Case]:
    """A name picks one case, or all of an agent's."""
    if unknown := set(wanted) - {key for name in CASES for key in (name, name.split("-")[0])}:
        sys.exit(f"no such case: {', '.join(unknown)}; there are {', '.join(CASES)}")
    return {name: case for name, case in CASES.items() if not wanted or {name, name.split("-")[0]} & set(wanted)}


if __name__ == "__main__":
    rig.run_checks({name: partial(check, case) for name, case in select(sys.argv[1:]).items()})
