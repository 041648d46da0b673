"""The test stand: a provider that answers at once, and the proxies to put in front of it, all on loopback."""

import contextlib
import json
import multiprocessing
import os
import re
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from loopback import free_port, is_listening

MODEL = "bench"
PATH = "/v1/chat/completions"
CHOICE = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}
REPLY = json.dumps({"id": "1", "object": "chat.completion", "created": 1, "model": MODEL, "choices": [CHOICE]}).encode()

# One process, keep-alive on both sides, bodies held in memory and responses not held at all.
NGINX_PROXY = """
upstream provider {{ server 127.0.0.1:{provider}; keepalive 64; keepalive_requests 10000000; }}
server {{
    listen 127.0.0.1:{port} backlog=4096;
    client_max_body_size 0;
    client_body_buffer_size 256m;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_buffering off;
    proxy_ssl_protocols TLSv1.3;
    location / {{ proxy_pass {scheme}://provider; }}
}}"""
NGINX_PROVIDER = "server {{ listen 127.0.0.1:{port}; location / {{ return 200 '{{}}'; }} }}"
NGINX_FRAME = """daemon off; master_process off; worker_rlimit_nofile 8192; pid nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{ access_log off; keepalive_requests 10000000; {} }}"""


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pid: int
    # A server that speaks TLS has one.
    certificate: Path | None = None

    @property
    def scheme(self) -> str:
        return "https" if self.certificate else "http"

    def megabytes(self, field: str) -> float:
        """`field` is VmRSS for the present, or VmHWM for the peak."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


class Connection:
    """The least that speaks HTTP/1.1, so that the client's own time is small."""

    def __init__(self, server: Server) -> None:
        self.socket = socket.create_connection(("127.0.0.1", server.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.certificate:
            context = ssl.create_default_context(cafile=server.certificate)
            self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.reader = self.socket.makefile("rb")

    def send(self, message: bytes) -> dict[str, str]:
        self.socket.sendall(message)
        status, headers = read_head(self.reader)
        if " 200 " not in status:
            raise SystemExit(f"{status} {self.reader.read1()!r}")
        return headers

    def exchange(self, message: bytes) -> float:
        """Seconds until the whole answer is here."""
        began = time.perf_counter()
        self.reader.read(int(self.send(message)["content-length"]))
        return time.perf_counter() - began

    def close(self) -> None:
        self.reader.close()
        self.socket.close()


def post(body: bytes, *headers: str) -> bytes:
    head = [f"POST {PATH} HTTP/1.1", "host: 127.0.0.1", "content-type: application/json", "authorization: Bearer sk-1"]
    return "\r\n".join([*head, *headers, f"content-length: {len(body)}", "", ""]).encode() + body


def read_head(reader: BufferedReader) -> tuple[str, dict[str, str]]:
    first, headers = reader.readline().decode(), {}
    while line := reader.readline().decode().strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return first, headers


@contextlib.contextmanager
def provider(certificate: Path | None = None) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        process = multiprocessing.Process(target=accept, args=(listener, certificate), daemon=True)
        process.start()
        try:
            yield Server("direct", listener.getsockname()[1], process.pid or 0, certificate)
        finally:
            process.kill()


@contextlib.contextmanager
def tls_provider() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        request = "openssl req -x509 -nodes -subj /CN=provider -keyout key.pem -out certificate.pem"
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        subprocess.run(f"{request} {extensions}".split(), cwd=folder, capture_output=True, check=True)
        with provider(Path(folder, "certificate.pem")) as server:
            yield server


def accept(listener: socket.socket, certificate: Path | None) -> None:
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_name("key.pem"))
        listener = context.wrap_socket(listener, server_side=True)
    while True:
        threading.Thread(target=converse, args=(listener.accept()[0],), daemon=True).start()


def converse(connection: socket.socket) -> None:
    """Reads each request whole. One with `x-events: N` gets N events that hold their own time, and no end."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as reader:
        room = memoryview(bytearray(256 << 10))
        while (head := read_head(reader))[0]:
            left = int(head[1].get("content-length", 0))
            while left and (count := reader.readinto(room[:left])):
                left -= count
            if "x-events" not in head[1]:
                start = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(REPLY)
                connection.sendall(start + REPLY)
                continue
            connection.sendall(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            )
            for _ in range(int(head[1]["x-events"])):
                time.sleep(0.002)
                event = b"data: %d\n\n" % time.monotonic_ns()
                connection.sendall(b"%x\r\n%s\r\n" % (len(event), event))


def pixgate(upstream: Server) -> contextlib.AbstractContextManager[Server]:
    port = free_port()
    models = {MODEL: {"supports_vision": True}}
    url = f"{upstream.scheme}://127.0.0.1:{upstream.port}"
    trust = {"ca_file": str(upstream.certificate)} if upstream.certificate else {}
    config = {"listen": f"127.0.0.1:{port}", "upstream": url, "models": models, **trust}
    return running("pixgate", port, [binary(), "--config", "config"], json.dumps(config))


def nginx(upstream: Server | None) -> contextlib.AbstractContextManager[Server]:
    """A proxy, or without an upstream a provider that is fast enough to measure throughput against."""
    port = free_port()
    if upstream:
        site = NGINX_PROXY.format(port=port, provider=upstream.port, scheme=upstream.scheme)
    else:
        site = NGINX_PROVIDER.format(port=port)
    return running("nginx", port, ["nginx", "-p", ".", "-c", "config"], NGINX_FRAME.format(site))


@contextlib.contextmanager
def running(name: str, port: int, command: Sequence[str], config: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("wb") as log:
        Path(home, "config").write_text(config)
        environment = {"HOME": home, "PATH": os.environ["PATH"]}
        process = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{name} did not start: {Path(home, 'log').read_text()}")
                time.sleep(0.05)
            yield Server(name, port, process.pid)
        finally:
            process.kill()
            process.wait()


def binary() -> str:
    return os.environ.get("PIXGATE", "pixgate")
