"""Measures a new screen recording beside ffmpeg, a known one beside its frames, and memory against length."""

import base64
import contextlib
import functools
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import stand
from compare import body, image_part, medians, milliseconds, row, screenshot, size, table, words
from loopback import free_port
from stand import Connection, Server

FFMPEG = ["ffmpeg", "-v", "error", "-nostdin"]
PAGES = 15
ROUNDS = 5
COPIES = itertools.count()


def main() -> None:
    with stand.provider() as provider, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recording = record(folder)
        new_recording(provider, folder, recording)
        print()
        known_recording(provider, folder, recording)
        print()
        scaling(folder, recording)


def record(folder: Path) -> Path:
    """A minute at 1080p and 30 frames a second. A pointer moves over pages that each scroll into view."""
    for page in range(PAGES):
        (folder / f"{page}.png").write_bytes(base64.b64decode(screenshot(page).partition(",")[2]))
    scroll = "scale=1920:1200,format=yuv420p,fps=30,crop=1920:1080:0:'min(120,mod(t,4)*240)'[page]"
    pointer = "color=black:12x18:30[pointer];[page][pointer]overlay='900+800*sin(t)':'500+400*cos(t*1.7)':shortest=1"
    source = ["-framerate", f"{PAGES}/60", "-i", "%d.png", "-filter_complex", f"{scroll};{pointer}"]
    subprocess.run([*FFMPEG, *source, "-c:v", "libx264", "-preset", "veryfast", "minute.mp4"], cwd=folder, check=True)
    return folder / "minute.mp4"


def new_recording(provider: Server, folder: Path, recording: Path) -> None:
    """Each time is a pair: by the clock, and of the processor for all processes together."""
    decode = [*FFMPEG, "-i", str(recording), "-f", "null", "-"]
    rounds = []
    with converter(provider, folder) as pixgate:
        connection = Connection(pixgate)
        for _ in range(ROUNDS):
            theirs = run(decode, folder)[:2]
            attached = run([stand.binary(), "attach", str(unseen(recording))], folder)[:2]
            message, before = stand.post(body([video_part(unseen(recording))])), processor_time(pixgate.pid)
            rounds.append((*theirs, *attached, connection.exchange(message), processor_time(pixgate.pid) - before))
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    table(f"A new minute of {size(recording.stat().st_size)}", "Clock", "/ ffmpeg", "Processor", "/ ffmpeg")
    for index, name in enumerate(["ffmpeg decodes it", "`pixgate attach`", "A request, with its frames fitted"]):
        clock, processor = times[2 * index : 2 * index + 2]
        row(name, f"{clock:.2f} s", f"{clock / times[0]:.2f}", f"{processor:.2f} s", f"{processor / times[1]:.2f}")


def known_recording(provider: Server, folder: Path, recording: Path) -> None:
    def pixgate_output(*arguments: str, given: bytes = b"") -> bytes:
        command = [stand.binary(), *arguments]
        return subprocess.run(command, input=given, env=environment(folder), capture_output=True, check=True).stdout

    by_token = body([words(pixgate_output("attach", str(recording)).decode())])
    parts = json.loads(pixgate_output("rewrite", "-", given=by_token))["messages"][0]["content"]
    frames = [image_part(part["image_url"]["url"]) for part in parts if "image_url" in part]
    bodies = {f"Its {len(frames)} frames as images": body(frames), "By token": by_token}
    bodies["In the request"] = body([video_part(recording)])
    table("A known minute", "Body", "Time", "/ images")
    with converter(provider, folder) as pixgate:
        connection = Connection(pixgate)
        times = medians([functools.partial(connection.exchange, stand.post(sent)) for sent in bodies.values()], 200)
    for (name, sent), seconds in zip(bodies.items(), times, strict=True):
        row(name, size(len(sent)), milliseconds(seconds), f"{seconds / times[0]:.2f}")


def scaling(folder: Path, recording: Path) -> None:
    """The minute is looped at a low rate and quality, so that an hour of it is a file that can be attached."""
    light = folder / "light.mp4"
    subprocess.run([*FFMPEG, "-i", recording, "-r", "1", "-preset", "veryfast", "-crf", "44", light], check=True)
    table("`pixgate attach`", "File", "Processor", "Peak of the process that chooses frames", "Peak of any process")
    for minutes in (1, 10, 60):
        looped = folder / f"{minutes}.mp4"
        subprocess.run([*FFMPEG, "-stream_loop", str(minutes - 1), "-i", light, "-c", "copy", looped], check=True)
        _, processor, peaks = run([stand.binary(), "attach", str(looped)], folder, watch=True)
        row(f"{minutes} min", size(looped.stat().st_size), f"{processor:.1f} s", *(f"{peak:.0f} MB" for peak in peaks))


def converter(provider: Server, folder: Path) -> contextlib.AbstractContextManager[Server]:
    """pixgate in front of a model that takes no video."""
    port = free_port()
    config = {
        "listen": f"127.0.0.1:{port}",
        "upstream": f"http://127.0.0.1:{provider.port}",
        "models": {stand.MODEL: {"supports_vision": True, "supports_video": False}},
        "store": environment(folder)["PIXGATE_STORE"],
    }
    return stand.running("pixgate", port, [stand.binary(), "--config", "config"], json.dumps(config))


def environment(folder: Path) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "PIXGATE_STORE": str(folder / "store")}


def unseen(recording: Path) -> Path:
    """A copy with a `free` box at its end, which players skip."""
    copy = recording.with_name("copy.mp4")
    copy.write_bytes(recording.read_bytes() + b"\0\0\0\x10free" + next(COPIES).to_bytes(8))
    return copy


def video_part(file: Path) -> object:
    url = f"data:video/mp4;base64,{base64.b64encode(file.read_bytes()).decode()}"
    return {"type": "video_url", "video_url": {"url": url}}


def run(command: list[str], folder: Path, *, watch: bool = False) -> tuple[float, float, tuple[float, float]]:
    """The time by the clock and of the processor, and the megabytes of the chooser and of the largest process."""
    began, chooser = time.perf_counter(), 0.0
    discard = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    pid = os.posix_spawnp(command[0], command, environment(folder), file_actions=[discard])
    while not (ended := os.wait4(pid, os.WNOHANG if watch else 0))[0]:
        with contextlib.suppress(OSError, IndexError):
            for child in children(pid):
                if b"Frames" in Path(f"/proc/{child}/cmdline").read_bytes():
                    chooser = Server("chooser", 0, child).megabytes("VmHWM")
        time.sleep(0.02)
    _, status, usage = ended
    if status != 0:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, (chooser, usage.ru_maxrss * 1024 / 1e6)


def processor_time(pid: int) -> float:
    """The seconds that a process and all its children, running or ended, have used."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(processor_time, children(pid)))


def children(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        yield from map(int, listing.read_text().split())


if __name__ == "__main__":
    main()
