"""Draws pages full of six-digit figures from a seed, so that what OCR reads of them can be checked."""

import random
from dataclasses import dataclass, field

from PIL import Image, ImageDraw, ImageFilter, ImageFont

LABELS = ("order", "ticket", "batch", "parcel", "route", "depot", "build", "commit", "worker", "queue", "shard")

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Theme:
    font: str
    rows: tuple[str, str]
    inks: tuple[str, ...]


TABLE = Theme("DejaVuSans.ttf", ("#ffffff", "#f2f4f7"), ("#20242a",))
TERMINAL = Theme("DejaVuSansMono.ttf", ("#1d1f28", "#1d1f28"), ("#f07f8f", "#9bd68a", "#82aaff", "#d8dee9"))
PRINT = Theme("DejaVuSans.ttf", ("#e4e0d4", "#e4e0d4"), ("#303034",))


@dataclass
class Page:
    image: Image.Image
    figures: set[str]
    photographs: list[Box] = field(default_factory=list)
    # The text is turned by this many degrees, anticlockwise.
    tilt: float = 0


def screenshot(size: tuple[int, int], font_size: int, theme: Theme, rng: random.Random) -> Page:
    width, height = size
    page = Page(Image.new("RGB", size, theme.rows[0]), set())
    draw = ImageDraw.Draw(page.image)
    font = ImageFont.truetype(theme.font, font_size)
    line, column = font_size * 3 // 2, font_size * 12
    for row in range(1, height // line - 1):
        draw.rectangle((0, row * line, width, (row + 1) * line), fill=theme.rows[row % 2])
        for left in range(line, width - column + line, column):
            figure = str(rng.randrange(10**5, 10**6))
            page.figures.add(figure)
            for offset, word in ((0, rng.choice(LABELS)), (column // 2, figure)):
                place = (left + offset, row * line + line // 2)
                draw.text(place, word, fill=rng.choice(theme.inks), font=font, anchor="lm")
    return page


def shop(size: tuple[int, int], font_size: int, rng: random.Random) -> Page:
    """A row of photographs above a table."""
    width, height = size
    side = height // 4
    table = screenshot((width, height - side), font_size, TABLE, rng)
    page = Page(Image.new("RGB", size, "white"), table.figures)
    page.image.paste(table.image, (0, side))
    for left in range(font_size, width - side, width // 4):
        page.image.paste(scenery((side, side), rng), (left, 0))
        page.photographs.append((left, 0, left + side, side))
    return page


def photographed(size: tuple[int, int], font_size: int, tilt: float, rng: random.Random) -> Page:
    """A tilted sheet of paper in the middle of a photograph that is not quite sharp."""
    sheet = screenshot((size[0] // 2, size[1] // 2), font_size, PRINT, rng)
    paper = sheet.image.convert("RGBA").rotate(tilt, Image.Resampling.BICUBIC, expand=True)
    scene = scenery(size, rng)
    scene.paste(paper, ((size[0] - paper.width) // 2, (size[1] - paper.height) // 2), paper)
    return Page(scene.filter(ImageFilter.GaussianBlur(0.8)), sheet.figures, tilt=tilt)


def scenery(size: tuple[int, int], rng: random.Random) -> Image.Image:
    """Broad patches of colour with finer ones over them."""

    def patches(count: int) -> Image.Image:
        noise = Image.frombytes("RGB", (count, count), rng.randbytes(count * count * 3))
        return noise.resize(size, Image.Resampling.BICUBIC)

    return Image.blend(patches(4), patches(48), 0.25)
