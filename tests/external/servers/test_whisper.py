"""A real whisper.cpp server transcribes speech for a model that does not hear."""

import base64
import json
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import rig
from loopback import free_port
from routes import Json

pytestmark = pytest.mark.whisper

SPOKEN = "The button does nothing when I click it twice."
# The smallest model mishears some words of a synthetic voice, but not these.
HEARD = "click it twice"


class Echo(BaseHTTPRequestHandler):
    """An upstream that answers with the request that it got."""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def home(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("home")
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "150", "-w", folder / "speech.wav", SPOKEN], check=True)
    return folder


@pytest.fixture(scope="module")
def port(home: Path) -> Iterator[int]:
    whisper_port = free_port()
    command = [str(rig.TOOLS / "whisper.cpp/bin/whisper-server"), "--model", str(rig.TOOLS / "whisper/tiny.bin")]
    command += ["--host", "127.0.0.1", "--port", str(whisper_port), "--inference-path", "/v1/audio/transcriptions"]
    # conda-forge's build is slow. With these, it hears only the first 7 seconds of English, in a tenth of the time.
    command += ["--threads", "1", "--language", "en", "--audio-ctx", "384", "--no-fallback"]
    transcription = {"base_url": f"http://127.0.0.1:{whisper_port}/v1", "timeout": rig.PATIENCE_SECONDS}
    models = {"*": {"supports_vision": True, "supports_audio": False, "supports_video": False}}
    (home / "config.yaml").write_text(json.dumps({"auxiliary": {"transcription": transcription}, "models": models}))
    with HTTPServer(("127.0.0.1", 0), Echo) as upstream, rig.running(command, home, {}, whisper_port, "/health"):
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        with rig.pixgate(home, "--upstream", f"http://127.0.0.1:{upstream.server_port}") as pixgate_port:
            yield pixgate_port
        upstream.shutdown()


def test_a_voice_note_in_a_format_that_the_server_cannot_read_is_transcribed(home: Path, port: int) -> None:
    note = ffmpeg(home, "-i", "speech.wav", "-c:a", "libopus", "note.ogg")
    part = {
        "type": "input_audio",
        "input_audio": {"data": base64.b64encode(note.read_bytes()).decode(), "format": "ogg"},
    }
    [text] = forward(port, [part])
    assert HEARD in text["text"]


def test_an_attached_video_gives_its_frames_and_its_narration(home: Path, port: int) -> None:
    video = ffmpeg(home, "-f", "lavfi", "-i", "testsrc2=duration=4", "-i", "speech.wav", "narrated.mp4")
    token = rig.pixgate_output(home, "attach", str(video))
    parts = forward(port, [{"type": "text", "text": token}])
    assert HEARD in json.dumps(parts) and sum("image_url" in part for part in parts) > 1


def forward(port: int, parts: list[Json]) -> list[Json]:
    body = {"model": "deaf", "messages": [{"role": "user", "content": parts}]}
    return list(rig.send(port, "/v1/chat/completions", body).json()["messages"][0]["content"])


def ffmpeg(folder: Path, *arguments: str) -> Path:
    """The last argument is the file that it makes."""
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *arguments], cwd=folder, check=True)
    return folder / arguments[-1]
