"""Mixed traffic for a while, with workers killed, clients dropped, and the upstream and Redis restarted.

It fails on a wrong body, a descriptor or process that is left over, or memory that grows.
"""

import contextlib
import gzip
import http.client
import itertools
import json
import os
import random
import re
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import ServerConnection, serve

import rig
from loopback import free_port, is_listening, raise_loopback
from rig import CHAT, Answer, Colour, Json, Pixgate, Provider, ask, ask_about_pdf, colour_of, raster, svg, wait_until

CLIENTS = 6
PAUSE_SECONDS = 0.5
# pixgate retires an idle worker after a minute.
SETTLE_SECONDS = 90
MAX_GROWTH = 1.1
UNPROCESSED = "could not be processed just now"


class Soak:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self.upstream, self.describer = Provider(echo_unless_refused), Provider(describe)
        self.sockets = serve(echo, "127.0.0.1", 0, max_size=None)
        threading.Thread(target=self.sockets.serve_forever, daemon=True).start()
        self.redis_port = free_port()
        self.redis = self.start_redis()
        settings = {
            "upstream": self.upstream.url,
            "upstreams": {"sockets": {"url": f"http://127.0.0.1:{self.sockets.socket.getsockname()[1]}"}},
            "auxiliary": self.describer.as_describer(),
            "store": f"redis://127.0.0.1:{self.redis_port}",
            # Small, so that the cache is full early and any later growth is a leak.
            "quotas": {"memory_bytes": 1 << 20},
        }
        self.pixgate = Pixgate(folder / "log", settings)
        self.proc = Path(f"/proc/{self.pixgate.process.pid}")
        self.over = threading.Event()
        # Odd while the upstream is down.
        self.upstream_epoch = 0
        self.events: list[str] = []
        self.faults: list[str] = []
        self.resident: list[int] = []
        self.first_sent: dict[tuple[str, int], int] = {}

    def run(self) -> None:
        descriptors = self.descriptors()
        loops = [(PAUSE_SECONDS, self.client(seed)) for seed in range(CLIENTS)]
        loops += [(self.seconds / 120, self.weigh), (self.seconds / 60, self.kill_a_worker)]
        loops += [(self.seconds / 10.5, self.restart_upstream), (self.seconds / 7.5, self.restart_redis)]
        threads = [threading.Thread(target=self.repeat, args=loop) for loop in loops]
        for thread in threads:
            thread.start()
        time.sleep(self.seconds)
        self.over.set()
        for thread in threads:
            thread.join()
        for event, count in sorted(Counter(self.events).items()):
            print(f"{count:7} {event}")
        print(f"{self.pixgate.metric('pixgate_worker_kills_total'):7.0f} workers lost in a job, by pixgate's count")
        print(f"{self.pixgate.metric('pixgate_recoveries_total'):7.0f} refusals healed, by pixgate's count")
        self.judge_memory()
        self.judge_leftovers(descriptors)

    def repeat(self, pause: float, step: Callable[[], None]) -> None:
        while not self.over.wait(pause):
            try:
                step()
            except Exception as error:
                self.faults.append(repr(error)[:300])

    def client(self, seed: int) -> Callable[[], None]:
        chance = random.Random(seed)
        kinds = {self.text: 8, self.images: 8, self.history: 1, self.described: 2, self.websocket: 1, self.dropped: 2}
        kinds |= {self.document: 2, self.refused: 2}

        def step() -> None:
            [kind], epoch = chance.choices(list(kinds), list(kinds.values())), self.upstream_epoch
            try:
                kind(chance)
                self.events.append(f"{kind.__name__} requests")
            except (http.client.IncompleteRead, UnreachableError):
                assert epoch % 2 or epoch != self.upstream_epoch, "a request failed while the upstream was up"
                self.events.append("requests that failed openly while the upstream was down")

        return step

    def text(self, chance: random.Random) -> None:
        size = 1 << 20 if chance.random() < 0.02 else chance.randrange(20_000)
        body = json.dumps(ask("sighted", text=chance.randbytes(size).hex())).encode()
        assert self.exchange(body, chance) == body, "a text request was changed"

    def images(self, chance: random.Random) -> None:
        shown = [(chance.choice(list(MAKERS)), draw_number(chance)) for _ in range(chance.randint(1, 3))]
        if chance.random() < 0.04:
            shown.append(("oversize", draw_number(chance)))
        request = ask("sighted", *(make(kind, number) for kind, number in shown), text=chance.randbytes(8).hex())
        question, *parts = json.loads(self.exchange(json.dumps(request).encode(), chance))["messages"][0]["content"]
        assert question == request["messages"][0]["content"][0], "the question was changed"
        parts = [part for part in parts if not part.get("text", "").startswith("[image img_")]
        for (kind, number), part in zip(shown, parts, strict=True):
            if kind == "damaged":
                assert part["text"].startswith("[image omitted"), part
            elif self.was_processed(part):
                assert colour_of(part) == colour(number), f"a {kind} became another image"
                self.require_stable(kind, number, part)

    def history(self, chance: random.Random) -> None:
        """A large body that starts like the last one, and then has other images in the same places."""
        numbers = [*range(12), *(draw_number(chance) for _ in range(chance.randint(1, 6)))]
        body = json.dumps(ask("sighted", *(make("bmp", number) for number in numbers))).encode()
        _, *parts = json.loads(self.exchange(body, chance))["messages"][0]["content"]
        for number, part in zip(numbers, parts, strict=True):
            assert not self.was_processed(part) or colour_of(part) == colour(number), "another image"

    def described(self, chance: random.Random) -> None:
        number = draw_number(chance)
        body = json.dumps(ask("blind", svg(colour(number)))).encode()
        _, part = json.loads(self.exchange(body, chance))["messages"][0]["content"]
        if self.was_processed(part):
            assert f"It is {colour(number)}" in part["text"], part
            self.require_stable("description", number, part)

    def document(self, chance: random.Random) -> None:
        number = draw_number(chance)
        pages = [f"Sheet {page} of folder {number}." for page in range(1 + number % 20)]
        body = json.dumps(ask_about_pdf("blind", *pages)).encode()
        [part] = json.loads(self.exchange(body, chance))["messages"][0]["content"]
        if self.was_processed(part):
            assert re.findall(r"Sheet \d+ of folder \d+\.", part["text"]) == pages, part
            self.require_stable("document", number, part)

    def refused(self, chance: random.Random) -> None:
        """The model's name says how many images it takes. Most names are new, so most requests need probes."""
        limit = chance.randint(1, 3)
        numbers = [draw_number(chance) for _ in range(limit + 1)]
        history = [ask("", make("png", number))["messages"][0] for number in numbers]
        messages = [turn for message in history for turn in (message, {"role": "assistant", "content": "Seen."})]
        request = {"model": f"takes-{limit}-{chance.randrange(200)}", "messages": messages[:-1]}
        status, answer = self.pixgate.send(CHAT, json.dumps(request).encode())
        if status != 200:
            raise UnreachableError
        parts = [part for turn in json.loads(answer)["messages"][::2] for part in turn["content"]]
        assert not self.was_processed(parts[-1]) or colour_of(parts[-1]) == colour(numbers[-1]), "another image"

    def websocket(self, chance: random.Random) -> None:
        with connect(f"ws://127.0.0.1:{self.pixgate.port}/sockets/v1/responses", open_timeout=120) as client:
            for number in (draw_number(chance), draw_number(chance)):
                message = {"role": "user", "content": [{"type": "input_image", "image_url": svg(colour(number))}]}
                client.send(json.dumps({"type": "response.create", "model": "sighted", "input": [message]}))
                [part] = json.loads(client.recv(120))["input"][0]["content"]
                if self.was_processed(part):
                    assert colour_of({"image_url": {"url": part["image_url"]}}) == colour(number), "another image"
            if chance.random() < 0.5:
                client.socket.shutdown(socket.SHUT_RDWR)

    def dropped(self, chance: random.Random) -> None:
        """Leaves in the middle of its body, while its image is drawn, or in the middle of the answer."""
        body = json.dumps(ask("sighted", svg(colour(draw_number(chance))))).encode()
        head = f"POST {CHAT}?stream HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n".encode()
        moment = chance.choice(["body", "render", "answer"])
        with socket.create_connection(("127.0.0.1", self.pixgate.port), 120) as client:
            client.sendall(head + (body[:100] if moment == "body" else body))
            if moment == "answer":
                client.recv(100)
            if chance.random() < 0.5:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def exchange(self, body: bytes, chance: random.Random) -> bytes:
        path = CHAT + chance.choice(["", "", "?stream"])
        if chance.random() < 0.2:
            status, answer = self.pixgate.send(path, gzip.compress(body, 1), {"content-encoding": "gzip"})
        else:
            status, answer = self.pixgate.send(path, body)
        if status == 502:
            raise UnreachableError
        assert status == 200, (status, answer)
        return answer

    def was_processed(self, part: Json) -> bool:
        """A job whose worker and its successor are both killed rightly ends in a note."""
        if UNPROCESSED in part.get("text", ""):
            self.events.append("images that became a passing note")
            return False
        return True

    def require_stable(self, kind: str, number: int, part: Json) -> None:
        sent = hash(json.dumps(part))
        assert self.first_sent.setdefault((kind, number), sent) == sent, f"a {kind} changed between turns"

    def kill_a_worker(self) -> None:
        """One that is in a job, if there is one soon."""
        for _ in range(300):
            with contextlib.suppress(OSError):
                for worker in self.workers():
                    if Path(f"/proc/{worker}/stat").read_text().rpartition(") ")[2].startswith("R"):
                        os.kill(worker, signal.SIGKILL)
                        self.events.append("workers killed")
                        return
            time.sleep(0.01)

    def restart_upstream(self) -> None:
        self.upstream_epoch += 1
        self.upstream.stop()
        time.sleep(1)
        self.upstream.start()
        self.upstream_epoch += 1
        self.events.append("restarts of the upstream")

    def restart_redis(self) -> None:
        self.redis.kill()
        self.redis.wait()
        time.sleep(3)
        self.redis = self.start_redis()
        self.events.append("restarts of Redis, each losing its data")

    def start_redis(self) -> "subprocess.Popen[bytes]":
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.redis_port), "--save", ""]
        redis = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        assert wait_until(lambda: is_listening(self.redis_port))
        return redis

    def weigh(self) -> None:
        self.resident.append(int((self.proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"))

    def workers(self) -> list[int]:
        """Zombies too."""
        return [int(pid) for task in self.proc.glob("task/*/children") for pid in task.read_text().split()]

    def descriptors(self) -> int:
        return len(list((self.proc / "fd").iterdir()))

    def judge_memory(self) -> None:
        edges = [len(self.resident) * quarter // 4 for quarter in range(5)]
        quarters = [statistics.median(self.resident[start:end]) / 1e6 for start, end in itertools.pairwise(edges)]
        print("resident memory, the median of each quarter:", ", ".join(f"{size:.1f} MB" for size in quarters))
        if quarters[3] > quarters[1] * MAX_GROWTH:
            self.faults.append("memory grew after the first quarter, in which the caches fill")

    def judge_leftovers(self, descriptors: int) -> None:
        """With every peer gone, pixgate has no pooled connection to hold."""
        self.upstream.stop()
        self.describer.stop()
        self.redis.kill()
        if not wait_until(lambda: self.descriptors() <= descriptors and not self.workers(), SETTLE_SECONDS):
            self.faults.append("descriptors or processes were left over")
        print(f"descriptors: {descriptors} before, {self.descriptors()} after; workers left: {len(self.workers())}")
        if self.pixgate.stop() != 0 or "panicked" in self.pixgate.log.read_text():
            self.faults.append("pixgate panicked, or did not stop cleanly")


class UnreachableError(Exception):
    """pixgate said 502, or could not heal a refusal."""


MAKERS: dict[str, Callable[[Colour], str]] = {
    "svg": svg,
    "png": lambda fill: raster(Image.new("RGB", (200, 120), fill)),
    "bmp": lambda fill: raster(Image.new("RGB", (200, 120), fill), "BMP"),
    "damaged": lambda fill: raster(Image.new("RGB", (200, 120), fill))[:102],
}


def make(kind: str, number: int) -> str:
    if kind == "oversize":
        return raster(Image.new("RGB", (2000, 1000), colour(number)))
    return MAKERS[kind](colour(number))


def draw_number(chance: random.Random) -> int:
    """Mostly one of a few, as in a conversation's history, and now and then a new one."""
    return chance.randrange(50 if chance.random() < 0.7 else 32**3)


def colour(number: int) -> Colour:
    return number % 32 * 8, number // 32 % 32 * 8, number // 1024 * 8


def echo_unless_refused(body: bytes) -> Answer:
    limit = re.search(rb'"model": ?"takes-(\d)', body)
    is_refused = limit and len(re.findall(rb'"type": ?"image_url"', body)) > int(limit[1])
    return (400, b'{"error": {"message": "Param Incorrect"}}') if is_refused else (200, body)


def describe(body: bytes) -> Answer:
    """Like a real model, it never words an answer the same way twice."""
    [part] = (part for part in json.loads(body)["messages"][-1]["content"] if "image_url" in part)
    return rig.saying(f"It is {colour_of(part)}, as seen at {time.monotonic_ns()}.")


def echo(connection: ServerConnection) -> None:
    with contextlib.suppress(ConnectionClosed):
        for message in connection:
            connection.send(json.dumps({**json.loads(message), "type": "response.completed"}))


def main() -> None:
    raise_loopback()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), float(sys.argv[1]) if len(sys.argv) > 1 else 600)
        try:
            soak.run()
        finally:
            soak.over.set()
            soak.redis.kill()
            soak.pixgate.process.kill()
            soak.sockets.shutdown()
    for fault, count in Counter(soak.faults).most_common(20):
        print(f"FAIL {count} times: {fault}")
    sys.exit(bool(soak.faults))


if __name__ == "__main__":
    main()
