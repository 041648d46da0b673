"""Measures how many of a page's figures OCR can still read after pixgate has fitted it.

Prints the table of docs/legibility.md.
"""

import argparse
import base64
import io
import json
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps, ImageStat

BUDGET = 262_144
EDGE = 1568
LABELS = ("order", "ticket", "batch", "parcel", "route", "depot", "build", "commit", "worker", "queue", "shard")


@dataclass(frozen=True)
class Theme:
    font: str
    rows: tuple[str, str]
    inks: tuple[str, ...]


TABLE = Theme("DejaVuSans.ttf", ("#ffffff", "#f2f4f7"), ("#20242a",))
TERMINAL = Theme("DejaVuSansMono.ttf", ("#1d1f28", "#1d1f28"), ("#f07f8f", "#9bd68a", "#82aaff", "#d8dee9"))
PRINT = Theme("DejaVuSerif.ttf", ("#fbf8ef", "#fbf8ef"), ("#26221c",))


@dataclass(frozen=True)
class Case:
    name: str
    size: tuple[int, int]
    font_size: int
    theme: Theme
    tile_dense: bool = False


CASES = (
    Case("Retina table", (2880, 1800), 22, TABLE),
    Case("Retina terminal", (2880, 1800), 22, TERMINAL),
    Case("Phone", (1290, 2796), 22, TABLE),
    Case("A4 at 150 dpi", (1241, 1755), 13, PRINT),
    Case("Full-page capture", (1280, 8000), 14, TABLE),
    Case("4K desktop", (3840, 2160), 14, TABLE),
    Case("4K desktop, `tile_dense`", (3840, 2160), 14, TABLE, tile_dense=True),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--picture", type=Path, help="also write a before-and-after picture to this file")
    options = parser.parse_args()

    print("| Page | Size, font | Halving: read | Sent | pixgate: read | Sent |")
    print("|---|---|--:|---|--:|---|")
    for case in CASES:
        page, figures = draw_page(case, options.seed)
        halved, fitted = [halve(page)], rewrite(page, tile_dense=case.tile_dense)
        original = f"{page.width}x{page.height}, {case.font_size} px"
        print(f"| {case.name} | {original} | {judge(halved, figures)} | {judge(fitted, figures)} |", flush=True)
        if options.picture and case.theme is TERMINAL:
            side_by_side({"Halved until a JPEG fits": halved[0], "pixgate": fitted[0]}).save(options.picture)


def draw_page(case: Case, seed: int) -> tuple[Image.Image, set[str]]:
    """Fills a page with labelled six-digit figures, and returns it with the figures."""
    rng = random.Random(seed)
    width, height = case.size
    page = Image.new("RGB", case.size, case.theme.rows[0])
    pen = ImageDraw.Draw(page)
    font = ImageFont.truetype(case.theme.font, case.font_size)
    line, column = case.font_size * 3 // 2, case.font_size * 12
    figures = set()
    for row in range(1, height // line - 1):
        pen.rectangle((0, row * line, width, (row + 1) * line), fill=case.theme.rows[row % 2])
        for left in range(line, width - column + line, column):
            figure = str(rng.randrange(10**5, 10**6))
            figures.add(figure)
            for offset, word in ((0, rng.choice(LABELS)), (column // 2, figure)):
                place = (left + offset, row * line + line // 2)
                pen.text(place, word, fill=rng.choice(case.theme.inks), font=font, anchor="lm")
    return page, figures


def halve(page: Image.Image) -> str:
    """The usual method: try a few JPEG qualities, and halve the picture until one fits."""
    while True:
        if max(page.size) <= EDGE:
            for quality in (85, 70, 50):
                if len(url := data_url(page, "jpeg", quality)) <= BUDGET:
                    return url
        page = page.resize((page.width // 2, page.height // 2), Image.Resampling.LANCZOS)


def rewrite(page: Image.Image, *, tile_dense: bool) -> list[str]:
    """The pictures that pixgate would send in place of the page."""
    part = {"type": "image_url", "image_url": {"url": data_url(page, "png")}}
    body = {"model": "reader", "messages": [{"role": "user", "content": [part]}]}
    settings = {"PIXGATE_STORE": "memory", "PIXGATE_VISION_TILE_DENSE": json.dumps(tile_dense)}
    with tempfile.TemporaryDirectory() as folder:
        request, config = Path(folder, "request.json"), Path(folder, "config.yaml")
        request.write_text(json.dumps(body))
        # Keeps the user's own configuration out of the measurement.
        config.write_text("{}")
        command = [os.environ.get("PIXGATE", "pixgate"), "rewrite", "--config", str(config), str(request)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    parts = json.loads(done.stdout)["messages"][0]["content"]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def judge(urls: Sequence[str], figures: set[str]) -> str:
    """Two cells of the table: the share of the figures read, and what was sent."""
    pictures = [open_url(url) for url in urls]
    if any(len(url) > BUDGET for url in urls) or any(max(picture.size) > EDGE for picture in pictures):
        raise SystemExit("a picture is over the budget or the edge")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = set(re.findall(r"\d{6}", " ".join(pool.map(read, pictures))))
    first = pictures[0]
    count = f"{len(pictures)} of " if len(pictures) > 1 else ""
    sent = f"{count}{first.width}x{first.height} {first.format}, {sum(map(len, urls)) // 1024} KiB"
    return f"{len(found & figures) / len(figures):.1%} | {sent}"


def read(picture: Image.Image) -> str:
    """Tesseract does best on dark letters about twice the size of a screen's."""
    grey = ImageOps.scale(picture.convert("L"), 2, Image.Resampling.BICUBIC)
    if ImageStat.Stat(grey).median[0] < 128:
        grey = ImageOps.invert(grey)
    file = io.BytesIO()
    grey.save(file, "ppm")
    command, one_thread = ["tesseract", "stdin", "stdout", "--psm", "6"], os.environ | {"OMP_THREAD_LIMIT": "1"}
    return subprocess.run(
        command, input=file.getvalue(), env=one_thread, capture_output=True, check=True
    ).stdout.decode()


def side_by_side(urls: dict[str, str]) -> Image.Image:
    """The same corner of each picture, enlarged to one size."""
    width, height, caption, gap = 420, 170, 28, 10
    sheet = Image.new("RGB", (len(urls) * (width + gap) - gap, height + caption), "white")
    for index, (name, url) in enumerate(urls.items()):
        picture, left = open_url(url), index * (width + gap)
        shown = picture.width * 0.15
        corner = (0, 0, shown, shown * height / width)
        sheet.paste(picture.convert("RGB").resize((width, height), Image.Resampling.BICUBIC, corner), (left, caption))
        title = f"{name}: {picture.width}x{picture.height}, {len(url) // 1024} KiB"
        ImageDraw.Draw(sheet).text((left + 2, 5), title, fill="black", font=ImageFont.truetype(TABLE.font, 15))
    return sheet.quantize(128, dither=Image.Dither.NONE)


def data_url(picture: Image.Image, kind: str, quality: int | None = None) -> str:
    file = io.BytesIO()
    picture.save(file, kind, quality=quality)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def open_url(url: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


if __name__ == "__main__":
    main()
