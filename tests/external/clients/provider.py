"""A strict provider on loopback. It decodes and records every image, and refuses what real providers refuse."""

import asyncio
import base64
import binascii
import io
import json
import math
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import zstandard
from aiohttp import WSMsgType, web
from PIL import Image

import replies
from replies import Dialect, Json, Reply

ANSWER = "The provider saw it."
FORMATS = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
# The tightest limits of the large providers, applied to every dialect.
MAX_BASE64 = 5 << 20
MAX_SIDE = 8000
MAX_PATCHES = 30_000
MAX_REQUEST = 32 << 20
MAX_WEBSOCKET_MESSAGE = 16 << 20
# The refusal of a file says nothing of its cause, like those of many gateways.
FILE_REFUSAL = "The operation could not be completed (E4012)."


class RefusedError(Exception):
    """Why a request gets a 400."""


@dataclass(frozen=True)
class ReceivedImage:
    """An image that passed every check."""

    pixels: Image.Image
    wire_bytes: int


@dataclass
class Request:
    """One request for a model's turn, as it arrived."""

    dialect: Dialect
    transport: str  # "http", "zstd" or "websocket"
    path: str
    headers: dict[str, str]
    body: Json
    images: list[ReceivedImage] = field(default_factory=list)
    refusal: str | None = None

    @property
    def tools(self) -> set[str]:
        """The names of the tools that it offers."""
        return {str(entry["name"]) for entry in objects(self.body.get("tools")) if "name" in entry}


Script = Callable[[Request], Reply]


def answer(_: Request) -> Reply:
    """The script of a model that calls no tool."""
    return ANSWER


@contextmanager
def serve(script: Script = answer, *, websocket: bool = True) -> Iterator["Provider"]:
    """Runs a provider on a free port."""
    provider = Provider(script, websocket=websocket)
    with listening(provider):
        yield provider


@contextmanager
def listening(provider: "Provider", tls: ssl.SSLContext | None = None) -> Iterator[None]:
    """Runs a provider in a thread of its own. With TLS it takes port 443."""
    app = web.Application(client_max_size=MAX_REQUEST)
    app.router.add_route("*", "/{path:.*}", provider.handle)
    runner = web.AppRunner(app, auto_decompress=False, shutdown_timeout=1)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 443 if tls else 0, ssl_context=tls).start())
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Provider:
    """Speaks Chat Completions, Responses (also over WebSocket), Messages and Gemini on one port."""

    def __init__(self, script: Script, *, websocket: bool) -> None:
        self.url = ""
        self.requests: list[Request] = []
        self._script = script
        self._websocket = websocket

    @property
    def images(self) -> list[ReceivedImage]:
        """Every image that was accepted, oldest first."""
        return [image for request in self.requests for image in request.images]

    @property
    def refusals(self) -> list[str]:
        """The message of every 400, oldest first."""
        return [request.refusal for request in self.requests if request.refusal]

    async def handle(self, http: web.Request) -> web.StreamResponse:
        """Answers any HTTP request."""
        if http.path.endswith("/wham/accounts/check"):
            return web.json_response(replies.accounts())
        if http.headers.get("upgrade", "").lower() == "websocket":
            return await self._converse(http) if self._websocket else web.Response(status=426)
        dialect = Dialect.of(http.path)
        if dialect is None or http.method != "POST":
            return web.json_response({"error": {"message": "no such route"}}, status=404)

        raw, transport = await http.read(), "http"
        if http.headers.get("content-encoding") == "zstd":
            raw, transport = zstandard.ZstdDecompressor().decompressobj().decompress(raw), "zstd"
        request = self._receive(dialect, transport, http, raw)
        if request.refusal:
            return web.json_response(replies.error(request.refusal), status=400)
        if http.path.endswith((":countTokens", "/count_tokens")):
            return web.json_response({"totalTokens": 1, "input_tokens": 1})
        if not request.body.get("stream") and ":stream" not in http.path:
            reply = ANSWER if request.tools else self._script(request)
            return web.json_response(replies.whole(dialect, reply if isinstance(reply, str) else ANSWER))

        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(http)
        for event in replies.events(dialect, self._script(request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            await stream.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if dialect is Dialect.CHAT:
            await stream.write(b"data: [DONE]\n\n")
        return stream

    async def _converse(self, http: web.Request) -> web.WebSocketResponse:
        # Like the Codex backend, this closes with 1009 and no error event when a message is too large.
        socket = web.WebSocketResponse(max_msg_size=MAX_WEBSOCKET_MESSAGE, compress=False)
        await socket.prepare(http)
        async for message in socket:
            if message.type is not WSMsgType.TEXT:
                break
            request = self._receive(Dialect.RESPONSES, "websocket", http, message.data)
            if request.refusal:
                await socket.send_json({**replies.error(request.refusal), "status": 400})
                continue
            is_warm_up = request.body.get("generate") is False
            for event in replies.responses_events(None if is_warm_up else self._script(request)):
                await socket.send_json(event)
        return socket

    def _receive(self, dialect: Dialect, transport: str, http: web.Request, raw: bytes | str) -> Request:
        headers = {name.lower(): value for name, value in http.headers.items()}
        request = Request(dialect, transport, http.path, headers, json.loads(raw))
        try:
            check_metadata(request.body)
            if has_file(request.body):
                raise RefusedError(FILE_REFUSAL)
            request.images = [check_image(*image) for image in inline_images(request.body)]
        except RefusedError as refusal:
            request.refusal = str(refusal)
        self.requests.append(request)
        return request


def objects(value: object) -> Iterator[Json]:
    """Every JSON object in a value, in document order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects(item)


def inline_images(body: Json) -> Iterator[tuple[str, str]]:
    """The label and base64 of every image, in whichever dialect and position."""
    for part in objects(body):
        match part:
            case {"type": _, "image_url": str(url)} | {"image_url": {"url": str(url)}}:
                label, separator, data = url.removeprefix("data:").partition(";base64,")
                if not separator:
                    raise RefusedError("Invalid image URL: expected a base64 data URL.")
                yield label, data
            case {"type": "image", "source": {"media_type": str(label), "data": str(data)}}:
                yield label, data
            case {"inlineData": {"mimeType": str(label), "data": str(data)}}:
                yield label, data


def has_file(body: Json) -> bool:
    """Whether any part is a document, in whichever dialect and position."""
    return any(part.get("type") in ("document", "file", "input_file") for part in objects(body))


def check_image(label: str, data: str) -> ReceivedImage:
    """Decodes an image in full."""
    if label not in FORMATS.values():
        raise RefusedError(f"Unsupported image format {label}: use one of png, jpeg, gif, webp.")
    if len(data) > MAX_BASE64:
        raise RefusedError(f"image exceeds 5 MB maximum: {len(data)} bytes > {MAX_BASE64} bytes")
    try:
        pixels = Image.open(io.BytesIO(base64.b64decode(data, validate=True)), formats=list(FORMATS))
        width, height = pixels.size
        if max(width, height) > MAX_SIDE or math.ceil(width / 32) * math.ceil(height / 32) > MAX_PATCHES:
            raise RefusedError(f"image dimensions exceed max allowed size: {MAX_SIDE} pixels")
        pixels.load()
    except (binascii.Error, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise RefusedError("The image data you provided does not represent a valid image.") from error
    if FORMATS.get(pixels.format or "") != label:
        raise RefusedError(f"Image does not match the provided media type {label}")
    return ReceivedImage(pixels, len(f"data:{label};base64,") + len(data))


def check_metadata(body: Json) -> None:
    """Codex describes a message's parts in arrays that run parallel to them."""
    for message in objects(body):
        match message:
            case {"content": list(parts), "internal_chat_message_metadata_passthrough": dict(metadata)}:
                for key in ("content_item_kinds", "content_item_metadata"):
                    if len(metadata.get(key, parts)) != len(parts):
                        raise RefusedError(f"{key} must have one entry for each content part.")
