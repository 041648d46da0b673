"""Compares what OCR reads of a picture, and what the picture costs, with and without pixgate.

Prints the tables of docs/legibility.md: for pages that it draws, or for each folder of pictures that it is given.
"""

import argparse
import base64
import hashlib
import io
import json
import math
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageChops, ImageFilter, ImageOps, ImageStat

import pages

CACHE = Path(tempfile.gettempdir(), "pixgate-legibility")
# A word counts as being in a picture if Tesseract is this sure of it in any version of the picture.
MIN_CONFIDENCE = 85
# The recall of a picture with fewer words says nothing.
MIN_WORDS = 15
# These are Tesseract's layouts. A search for scattered text takes it many minutes on a page full of words.
SCATTERED_TEXT, BLOCK_OF_TEXT = "11", "6"


@dataclass(frozen=True)
class Model:
    """The provider scales an image down to this long side and this many patches, and bills each patch."""

    name: str
    edge: int
    max_patches: int
    patch_side: int
    tokens_per_patch: float

    def patches(self, size: tuple[int, int]) -> int:
        return math.ceil(size[0] / self.patch_side) * math.ceil(size[1] / self.patch_side)

    def sees(self, image: Image.Image) -> Image.Image:
        long_side = min(max(image.size), self.edge)
        while self.patches(size := scaled(image.size, long_side / max(image.size))) > self.max_patches:
            long_side -= 1
        return image.resize(size, Image.Resampling.LANCZOS)

    def tokens(self, images: Sequence[Image.Image]) -> int:
        return round(sum(self.patches(image.size) for image in images) * self.tokens_per_patch)


CLAUDE = Model("claude-opus-5-5", 2576, 4784, 28, 1)
GPT = Model("gpt-5.5", 6000, 10_000, 32, 1.2)


@dataclass(frozen=True)
class View:
    """What a model gets of one picture."""

    tokens: int
    length: int
    # Each word that OCR read, with its highest confidence.
    words: dict[str, float]

    def recall(self, truth: set[str]) -> float:
        return len(truth & self.words.keys()) / len(truth)


@dataclass(frozen=True)
class Comparison:
    path: Path
    is_long: bool
    truth: set[str]
    direct: View
    fitted: View

    def gain(self) -> float:
        return self.fitted.recall(self.truth) - self.direct.recall(self.truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="write the images that pixgate sends to this folder")
    options = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    if options.folders:
        compare_folders(options.folders, options.keep)
    else:
        compare_drawn_pages(random.Random(options.seed))


def compare_drawn_pages(rng: random.Random) -> None:
    cases = {
        "Retina table, 26 px": pages.screenshot((2880, 1800), 26, pages.TABLE, rng),
        "Retina terminal, 22 px": pages.screenshot((2880, 1800), 22, pages.TERMINAL, rng),
        "4K desktop, 14 px": pages.screenshot((3840, 2160), 14, pages.TABLE, rng),
        "Full-page capture, 14 px": pages.screenshot((1280, 8000), 14, pages.TABLE, rng),
        "Shop with photographs, 14 px": pages.shop((1920, 1080), 14, rng),
        "Print photographed at 4°, 20 px": pages.photographed((4032, 3024), 20, 4, rng),
    }
    print("| Page, font | Size | Direct: read | Tokens | pixgate: read | Tokens | KiB | Sent as |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for name, page in cases.items():
        original = data_url(encode(page.image, "png"))
        urls = rewrite(original, CLAUDE)
        direct, fitted = (view(sent, CLAUDE, None, page.tilt) for sent in ([original], urls))
        first = open_url(urls[0])
        sent_as = (f"{len(urls)} of " if len(urls) > 1 else "") + f"{first.width}x{first.height}"
        if page.photographs:
            sent_as += f"; photographs have {photograph_error(page, first):.2f} times the error of JPEG 50"
        read = [f"{one.recall(page.figures):.1%} | {one.tokens:,}" for one in (direct, fitted)]
        row(name, f"{page.image.width}x{page.image.height}", *read, f"{fitted.length >> 10:,}", sent_as)


def photograph_error(page: pages.Page, shown: Image.Image) -> float:
    """The mean error in the page's worst photograph, as a multiple of that in a JPEG of quality 50."""
    exact = page.image.resize(shown.size, Image.Resampling.LANCZOS)
    rival = Image.open(io.BytesIO(encode(exact, "jpeg", quality=50)))

    def error(image: Image.Image, box: pages.Box) -> float:
        left, top, right, bottom = (at * shown.width // page.image.width for at in box)
        return sum(ImageStat.Stat(ImageChops.difference(image, exact).crop((left, top, right, bottom))).mean)

    return max(error(shown, box) / error(rival, box) for box in page.photographs)


def compare_folders(folders: Sequence[Path], keep: Path | None) -> None:
    print("| Pictures | Model | Direct: read | Tokens | pixgate: read | Tokens | Over 256 KiB | Dearest |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    legible = []
    for folder in folders:
        by_picture = [compare(path, keep) for path in sorted(folder.iterdir())]
        for model in (CLAUDE, GPT):
            results = [by_model[model] for by_model in by_picture]
            summarize(f"{len(results)} {folder.name}", model, results)
            legible += [(model, result) for result in results if len(result.truth) >= MIN_WORDS]
    print("\nThe largest losses of words:")
    for model, result in sorted(legible, key=lambda pair: pair[1].gain())[:10]:
        print(f"{result.gain():+.1%} of {len(result.truth)} words, {model.name}: {result.path}")


def compare(path: Path, keep: Path | None) -> dict[Model, Comparison]:
    original = data_url(path.read_bytes())
    size = open_url(original).size
    views = {}
    for model in (CLAUDE, GPT):
        urls = rewrite(original, model)
        # Every version of a picture is read at one size, so that only its content differs.
        read_size = scaled(size, min(2, 3600 / math.sqrt(2 * size[0] * size[1])))
        views[model] = [view(sent, model, read_size) for sent in ([original], urls)]
        for number, url in enumerate(urls if keep else []):
            open_url(url).save(Path(keep or "", f"{path.stem}.{model.name}.{number}.png"), compress_level=1)
    readings = [one.words for pair in views.values() for one in pair]
    truth = {word for words in readings for word, confidence in words.items() if confidence >= MIN_CONFIDENCE}
    return {model: Comparison(path, max(size) > 2.5 * min(size), truth, *pair) for model, pair in views.items()}


def summarize(name: str, model: Model, results: Sequence[Comparison]) -> None:
    """Recall is the mean over the pictures. "Dearest" is the highest ratio of tokens to direct, but for long pages."""
    legible = [result for result in results if len(result.truth) >= MIN_WORDS]
    cells = []
    for side in ("direct", "fitted"):
        recalls = [getattr(result, side).recall(result.truth) for result in legible]
        tokens = sum(getattr(result, side).tokens for result in results)
        cells += [f"{sum(recalls) / len(recalls):.1%}" if recalls else "", f"{tokens:,}"]
    over = sum(result.fitted.length > 256 << 10 for result in results)
    ratios = [result.fitted.tokens / result.direct.tokens for result in results if not result.is_long]
    row(name, model.name, *cells, str(over), f"{max(ratios):.2f}" if ratios else "")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def rewrite(url: str, model: Model) -> list[str]:
    """Returns the images that pixgate would send in place of this one."""
    part = {"type": "image_url", "image_url": {"url": url}}
    body = {"model": model.name, "messages": [{"role": "user", "content": [part]}]}
    settings = {"PIXGATE_STORE": "memory"}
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


def view(urls: Sequence[str], model: Model, read_size: tuple[int, int] | None, tilt: float = 0) -> View:
    """A drawn page has no `read_size`. It is read at twice its size, which suits Tesseract, and so is a tile."""
    images = [model.sees(open_url(url)) for url in urls]
    words: dict[str, float] = {}
    for image in images:
        size = read_size if read_size and len(images) == 1 else scaled(image.size, 2)
        grey = image.convert("L").resize(size, Image.Resampling.BICUBIC).rotate(-tilt, Image.Resampling.BICUBIC)
        for word, confidence in read(grey, SCATTERED_TEXT if read_size else BLOCK_OF_TEXT):
            words[word] = max(confidence, words.get(word, 0))
    return View(model.tokens(images), max(map(len, urls)), words)


def read(grey: Image.Image, layout: str) -> list[tuple[str, float]]:
    """Returns the words of three letters or more, with their confidence. OCR is slow, so its output is kept."""
    file = encode(ImageOps.invert(grey) if has_light_strokes(grey) else grey, "ppm")
    table = CACHE / f"{hashlib.sha256(file).hexdigest()}.{layout}"
    if not table.exists():
        # This thresholding copes with uneven light.
        options = ["--psm", layout, "-c", "thresholding_method=2", "-c", "tessedit_do_invert=0"]
        command, one_thread = ["tesseract", "stdin", "stdout", *options, "tsv"], os.environ | {"OMP_THREAD_LIMIT": "1"}
        table.write_bytes(subprocess.run(command, input=file, env=one_thread, capture_output=True, check=True).stdout)
    rows = [line.split("\t") for line in table.read_text().splitlines()[1:]]
    return [(word, float(cells[10])) for cells in rows for word in re.findall(r"[a-z0-9]{3,}", cells[11].lower())]


def has_light_strokes(grey: Image.Image) -> bool:
    """Whether more pixels are much lighter than their surroundings than are much darker."""
    around = grey.filter(ImageFilter.BoxBlur(16))
    lighter, darker = (sum(ImageChops.subtract(*pair).histogram()[60:]) for pair in ((grey, around), (around, grey)))
    return lighter > darker


def scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return round(size[0] * scale), round(size[1] * scale)


def encode(image: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def data_url(file: bytes) -> str:
    return f"data:{Image.open(io.BytesIO(file)).get_format_mimetype()};base64,{base64.b64encode(file).decode()}"


def open_url(url: str) -> Image.Image:
    """Returns the upright picture on white."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


if __name__ == "__main__":
    main()
