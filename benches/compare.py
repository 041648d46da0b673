"""Measures pixgate beside nginx and libvips, and prints the tables of docs/performance.md."""

import argparse
import base64
import contextlib
import functools
import io
import json
import random
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyvips
from PIL import Image, ImageChops, ImageFilter

import pages
import stand
from stand import Connection, Server

BUDGET = 262_144
EDGE = 1568
OPEN_STREAMS = 1000
CODE = '    println!("{name}\\n");\n' * 64


def main() -> None:
    parts = {part.__name__: part for part in (latency, tls, cold, throughput, streams, savings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(parts)}")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))
    with stand.provider() as provider:
        for name in options.parts or parts:
            parts[name](provider)
            print()


def latency(provider: Server) -> None:
    # A few bytes behind its end make each copy of an image a file of its own.
    files = [base64.b64decode(screenshot(seed % 20).partition(",")[2]) + b"%d" % seed for seed in range(200)]
    shots = [image_part(f"data:image/png;base64,{base64.b64encode(file).decode()}") for file in files]
    loads = [
        ("Small text", body([words("Hello")]), 3000),
        ("Long text", body([words(CODE)] * 105), 1000),
        ("20 known screenshots", body(shots[:20]), 60),
        ("200 known screenshots", body(shots), 9),
    ]
    with stand.nginx(provider) as nginx, stand.pixgate(provider) as pixgate:
        idle = pixgate.megabytes("VmRSS")
        time_requests([provider, nginx, pixgate], loads)
        print(f"\npixgate's memory: {idle:.0f} MB idle, {pixgate.megabytes('VmHWM'):.0f} MB at its peak")


def tls(_provider: Server) -> None:
    """The client speaks plain HTTP to both proxies, and they speak TLS 1.3 to the provider."""
    shots = [image_part(screenshot(seed)) for seed in range(20)]
    loads = [
        ("Small text, TLS upstream", body([words("Hello")]), 3000),
        ("Long text, TLS upstream", body([words(CODE)] * 105), 1000),
        ("20 known screenshots, TLS upstream", body(shots), 60),
    ]
    with stand.tls_provider() as provider, stand.nginx(provider) as nginx, stand.pixgate(provider) as pixgate:
        time_requests([provider, nginx, pixgate], loads)


def time_requests(servers: Sequence[Server], loads: Sequence[tuple[str, bytes, int]]) -> None:
    table("Request", "Body", *(server.name for server in servers), "pixgate / nginx")
    for name, content, rounds in loads:
        message = stand.post(content)
        times = medians([functools.partial(Connection(server).exchange, message) for server in servers], rounds)
        row(name, size(len(content)), *map(milliseconds, times), f"{times[2] / times[1]:.2f}")


def cold(provider: Server) -> None:
    pyvips.cache_set_max(0)
    scene = photo()
    kinds = {
        "New 2880x1800 screenshot": [screenshot(100 + seed) for seed in range(15)],
        "New 12 MP photo": [data_url(ImageChops.offset(scene, 16 * seed), "jpeg", 90) for seed in range(15)],
    }
    table("Image", "libvips, the shrink alone", "pixgate, the whole request", "pixgate / libvips")
    with stand.pixgate(provider) as pixgate:
        connection = Connection(pixgate)
        for name, urls in kinds.items():
            pairs = [(shrink(url), connection.exchange(stand.post(body([image_part(url)])))) for url in urls]
            theirs, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
            row(name, milliseconds(theirs), milliseconds(ours), f"{ours / theirs:.2f}")


def shrink(url: str) -> float:
    """Seconds for libvips to fit the edge, and to step down JPEG's quality until the budget holds."""
    file = base64.b64decode(url.partition(",")[2])
    began = time.perf_counter()
    small = pyvips.Image.thumbnail_buffer(file, EDGE).copy_memory()
    next((q for q in (85, 70, 50, 35) if len(small.jpegsave_buffer(Q=q, optimize_coding=True)) <= BUDGET * 0.75), None)
    return time.perf_counter() - began


def throughput(_provider: Server) -> None:
    table("64 connections, small text", "Requests a second", "99th percentile")
    with stand.nginx(None) as provider, tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "post.lua")
        script.write_text(f'wrk.method = "POST"\nwrk.body = [==[{body([words("Hello")]).decode()}]==]\n')
        for start in (stand.nginx, stand.pixgate):
            with start(provider) as server:
                url = f"http://127.0.0.1:{server.port}{stand.PATH}"
                output = subprocess.check_output(
                    ["wrk", "-t1", "-c64", "-d5", "--latency", "-s", script, url], text=True
                )
            if "Non-2xx" in output or "Socket errors" in output:
                raise SystemExit(output)
            rate, slow = re.findall(r"Requests/sec:\s*(\d+)", output)[0], re.findall(r"99%\s*(\S+)", output)[0]
            row(server.name, f"{int(rate):,}", re.sub(r"(?=[a-z])", " ", slow, count=1))


def streams(provider: Server) -> None:
    content = body([words("Hello"), image_part(screenshot(0))])
    table("Streams", "Delay of an event, median", "99th percentile", f"Memory with {OPEN_STREAMS:,} open")
    with stand.nginx(provider) as nginx, stand.pixgate(provider) as pixgate:
        servers = (provider, nginx, pixgate)
        delays: dict[Server, list[float]] = {server: [] for server in servers}
        for server in servers * 5:
            delays[server] += event_delays(server, content, 200)
        for server in servers:
            opened = [Connection(server) for _ in range(0 if server is provider else OPEN_STREAMS)]
            for connection in opened:
                connection.send(stand.post(content, "x-events: 1"))
            memory = f"{server.megabytes('VmRSS'):.0f} MB" if opened else ""
            for connection in opened:
                connection.close()
            slow = statistics.quantiles(delays[server], n=100)[-1]
            row(server.name, milliseconds(statistics.median(delays[server])), milliseconds(slow), memory)


def event_delays(server: Server, content: bytes, count: int) -> Iterator[float]:
    with contextlib.closing(Connection(server)) as connection:
        connection.send(stand.post(content, f"x-events: {count}"))
        events = (line for line in connection.reader if line.startswith(b"data: "))
        for _ in range(count):
            sent = int(next(events).removeprefix(b"data: "))
            yield (time.monotonic_ns() - sent) / 1e9


def savings(_provider: Server) -> None:
    shots = [image_part(screenshot(seed)) for seed in range(50)]
    table("50 turns, a new screenshot on each", "Bytes sent in all", "Image tokens in all, estimated")
    with tempfile.TemporaryDirectory() as home:
        for name, settings in (
            ("pixgate", {}),
            ("With `replay_recent_images: 3`", {"VISION_REPLAY_RECENT_IMAGES": "3"}),
        ):
            environment = {"HOME": home} | {f"PIXGATE_{key}": value for key, value in settings.items()}
            command = [stand.binary(), "rewrite", "--json", "-"]
            runs = (
                subprocess.run(command, input=body(shots[:turn]), env=environment, capture_output=True, check=True)
                for turn in range(1, 51)
            )
            reports = [json.loads(run.stderr) for run in runs]
            images = [image for report in reports for image in report["images"]]
            if not settings:
                row(
                    "Direct",
                    size(sum(report["bytes_in"] for report in reports)),
                    f"{sum(image['tokens_before'] for image in images):,}",
                )
            row(
                name,
                size(sum(report["bytes_out"] for report in reports)),
                f"{sum(image['tokens_after'] for image in images):,}",
            )


def medians(contenders: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """They take turns, in a new order each round, so that noise falls on all alike. The first round warms up."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for index in random.sample(range(len(contenders)), len(contenders)):
            times[index].append(contenders[index]())
    return [statistics.median(own[1:]) for own in times]


@functools.cache
def screenshot(seed: int) -> str:
    return data_url(pages.screenshot((2880, 1800), 26, pages.TABLE, random.Random(seed)).image, "png")


def data_url(image: Image.Image, kind: str, quality: int | None = None) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=quality)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def photo() -> Image.Image:
    """Patches of colour at three scales, under grain."""
    rng, full = random.Random(1), (4032, 3024)
    layers = [Image.frombytes("RGB", (4 * n, 3 * n), rng.randbytes(36 * n * n)) for n in (2, 20, 130, 1008)]
    scene = layers[0].resize(full, Image.Resampling.BICUBIC)
    for layer, share in zip(layers[1:], (0.3, 0.15, 0.07), strict=True):
        scene = Image.blend(scene, layer.resize(full, Image.Resampling.BICUBIC), share)
    return scene.filter(ImageFilter.SMOOTH)


def body(parts: Sequence[object]) -> bytes:
    """A conversation with one of `parts` in each of the user's messages."""
    turns = [[{"role": "user", "content": [part]}, {"role": "assistant", "content": "Seen."}] for part in parts]
    return json.dumps({"model": stand.MODEL, "messages": [message for turn in turns for message in turn][:-1]}).encode()


def words(text: str) -> object:
    return {"type": "text", "text": text}


def image_part(url: str) -> object:
    return {"type": "image_url", "image_url": {"url": url}}


def table(*headings: str) -> None:
    row(*headings)
    print("|---|" + "--:|" * (len(headings) - 1))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms"


def size(count: int) -> str:
    return f"{count / 1e6:,.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB" if count >= 1e3 else f"{count} B"


if __name__ == "__main__":
    main()
