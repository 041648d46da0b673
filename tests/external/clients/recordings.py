"""Real agents, which send no video themselves, are given a screen recording by token and look at one moment of it."""

import json
import re
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

import cases
import launch
import provider
import rig
from cases import Case
from provider import Request
from replies import Reply, ToolCall
from rig import require

# The recording's status bar has each of these colours for so many seconds. The red one is the error.
STATES = [((0, 0, 200), 3), ((0, 160, 0), 3), ((220, 0, 0), 1), ((0, 0, 0), 3)]
ERROR = 2
TIME_OF_ERROR = "0:06.5"
BAR = (40, 40, 200, 64)

CASES = {
    "codex-recording": replace(
        cases.CASES["codex-http"], command="--upstream {provider}/v1 -- codex exec --skip-git-repo-check {token}"
    ),
    "claude-recording": replace(cases.CASES["claude-mcp"], command="--mcp -- claude --print {token}"),
    "opencode-recording": replace(
        cases.CASES["opencode-mcp"], command="--mcp -- opencode run {token} --model openai/gpt-5.5"
    ),
}


def check(case: Case) -> str:
    with tempfile.TemporaryDirectory() as folder, provider.serve(Model().reply) as upstream:
        store = {"PIXGATE_STORE": f"{folder}/store"}
        attach = [rig.PIXGATE, "attach", str(record(Path(folder)))]
        token = subprocess.check_output(attach, env=rig.fresh_environment(Path(folder)) | store, text=True).strip()
        output = launch.run(replace(case, env=case.env | store), {"{provider}": upstream.url, "{token}": token}, {})
    require(provider.ANSWER in output and not upstream.refusals, f"the refusals were {upstream.refusals}:\n{output}")

    last = max(upstream.requests, key=lambda request: len(request.images))
    shown = [state(image.pixels) for image in last.images]
    expected = [*range(len(STATES)), *([ERROR] if "--mcp" in case.command else [])]
    require(shown == expected, f"the provider saw the states {shown}, not {expected}:\n{output}")
    require("the frame at 0:06]" in json.dumps(last.body), "the error's frame came without its time")
    return f"the states {shown} arrived"


def record(folder: Path) -> Path:
    colours = [colour for colour, seconds in STATES for _ in range(seconds)]
    for second, colour in enumerate(colours):
        screen = Image.new("RGB", (1280, 720), "white")
        screen.paste(colour, BAR)
        screen.save(folder / f"{second}.png")
    command = ["ffmpeg", "-v", "error", "-nostdin", "-framerate", "1", "-i", "%d.png", "-vf", "fps=30", "bug.mp4"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "bug.mp4"


def state(frame: Image.Image) -> int:
    found = frame.convert("RGB").crop(BAR).resize((1, 1), Image.Resampling.BOX).tobytes()
    distances = [sum(abs(one - other) for one, other in zip(found, colour, strict=True)) for colour, _ in STATES]
    return distances.index(min(distances))


class Model:
    """Asks once for the moment of the error, if the agent offers the tool."""

    has_asked = False

    def reply(self, request: Request) -> Reply:
        tool = next((name for name in request.tools if name.endswith("vision_analyze")), None)
        handle = re.search(r"\[video (doc_\w+)", json.dumps(request.body))
        if self.has_asked or not tool or not handle:
            return provider.ANSWER
        self.has_asked = True
        # The whole frame is in the conversation already, and pixgate would not send it twice.
        moment = {"image_url": handle[1], "time": TIME_OF_ERROR, "region": [0, 0, 1280, 360]}
        return ToolCall(tool, {**moment, "question": "What is the error?"})


if __name__ == "__main__":
    rig.run_checks({name: partial(check, case) for name, case in launch.select(CASES).items()})
