"""What the checks share: the isolated machine, the images that are sent, and the verdict on those that arrive."""

import io
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageStat

from loopback import is_listening, raise_loopback
from provider import ReceivedImage

PIXGATE = os.environ["PIXGATE"]
# The default budget and edge give way to small text, which the screenshot has.
BUDGET = 1 << 20
MAX_EDGE = 2576
# The default port, which is free in this network namespace.
PORT = 7494
PROXY = f"http://127.0.0.1:{PORT}"


class CheckError(Exception):
    """A check did not hold."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise CheckError(otherwise)


def run_checks(checks: Mapping[str, Callable[[], str]]) -> None:
    """Prints a line for each check, and exits with 1 if any failed."""
    raise_loopback()
    failed = False
    for name, check in checks.items():
        began = time.monotonic()
        try:
            print(f"ok    {name}: {check()} ({time.monotonic() - began:.0f} s)", flush=True)
        except CheckError as error:
            print(f"FAIL  {name}: {error}", flush=True)
            failed = True
    sys.exit(failed)


def fresh_environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}


@contextmanager
def serving(home: Path, *flags: str) -> Iterator[None]:
    """Keeps `pixgate serve` running."""
    command, log = [PIXGATE, "serve", *flags], home / "serve.log"
    with log.open("w") as file, subprocess.Popen(command, env=fresh_environment(home), stderr=file) as process:
        try:
            deadline = time.monotonic() + 30
            while not is_listening(PORT):
                require(process.poll() is None and time.monotonic() < deadline, f"no proxy: {log.read_text()}")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def screenshot() -> Image.Image:
    """A 4K desktop: an editor over a wallpaper whose grain makes the PNG larger than a provider takes."""
    desktop = photo((3840, 2160))
    draw = ImageDraw.Draw(desktop)
    draw.rectangle((200, 160, 2700, 2000), fill="#f6f6f2")
    font = ImageFont.load_default(34)
    for line in range(36):
        text = f"{line + 1:3}  let total_{line} = prices.iter().map(|price| price * {line * 37 % 101}).sum();"
        draw.text((240, 200 + line * 49), text, fill="#1c2430", font=font)
    return desktop


def photo(size: tuple[int, int]) -> Image.Image:
    """Soft fields of colour under grain."""
    chance = random.Random(1)
    fields = Image.frombytes("RGB", (8, 6), chance.randbytes(8 * 6 * 3)).resize(size, Image.Resampling.BICUBIC)
    return Image.blend(fields, Image.frombytes("RGB", size, chance.randbytes(size[0] * size[1] * 3)), 0.12)


def encode(image: Image.Image, file_format: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def require_rendition(image: ReceivedImage, original: Image.Image) -> str:
    """Holds an image to the default budget and to the look of its original, and describes it."""
    width, height = image.pixels.size
    description = f"{image.pixels.format} {width}x{height}, {image.wire_bytes} bytes"
    require(image.wire_bytes <= BUDGET and max(width, height) <= MAX_EDGE, f"{description} is over the budget")
    require(abs(width / height - original.width / original.height) < 0.01, f"{description} has another shape")
    got, wanted = (pixels.convert("RGB").resize((48, 48), Image.Resampling.BOX) for pixels in (image.pixels, original))
    error = max(ImageStat.Stat(ImageChops.difference(got, wanted)).mean)
    require(error < 4, f"{description} is another image: it is off by {error:.0f} of 255 on average")
    return description
