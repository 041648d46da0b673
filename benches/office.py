"""Measures the conversion of Office files: its speed beside markitdown, how it scales, and what it keeps."""

import argparse
import base64
import io
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
import unicodedata
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import docx
import openpyxl
import pptx
from markitdown import MarkItDown

import stand
from compare import body, milliseconds, row, size, table
from documents import COPIES, WORDS, converter, request, workers
from stand import Connection, Server

ROUNDS = 5
MARKITDOWN_TYPES = (".docx", ".pptx", ".xlsx")
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="compare these with what LibreOffice shows")
    files = parser.parse_args().files
    if files:
        recall(files)
        return
    with stand.provider() as provider:
        speed(provider)
        print()
        scaling(provider)


def speed(provider: Server) -> None:
    """Both are warm. pixgate's time is that of the whole request, and markitdown's that of one call."""
    markitdown = MarkItDown()
    table("New file", "markitdown", "pixgate", "markitdown / pixgate")
    for name, make, usual in KINDS:
        file = make(usual)
        with converter(provider, 0) as pixgate:
            connection = Connection(pixgate)
            pairs = [(timed(markitdown, file), convert(connection, file)) for _ in range(ROUNDS + 1)][1:]
        theirs, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
        row(name.format(usual), milliseconds(theirs), milliseconds(ours), f"{theirs / ours:.0f}")


def scaling(provider: Server) -> None:
    table("New file", "Size", "Time", "Largest worker's peak")
    for name, make, usual in KINDS:
        for count in (usual, 3 * usual, 10 * usual):
            file = make(count)
            with converter(provider, 0) as pixgate:
                connection = Connection(pixgate)
                seconds = statistics.median(convert(connection, file) for _ in range(ROUNDS))
                peak = max(worker.megabytes("VmHWM") for worker in workers(pixgate))
            row(name.format(count), size(len(file)), milliseconds(seconds), f"{peak:.0f} MB")


def recall(files: Sequence[Path]) -> None:
    """The share of the distinct words, and of the distinct numbers, of LibreOffice's PDF that the model gets."""
    table("File", "Words", "Kept", "By markitdown", "Numbers", "Missing numbers")
    markitdown, ours, pairs = MarkItDown(), [], []
    for file in files:
        shown, converted = shown_text(file), converted_text(file)
        if not words(shown):
            continue
        shares = [kept(shown, converted)]
        ours.append(shares[0])
        if file.suffix in MARKITDOWN_TYPES:
            shares.append(kept(shown, markitdown.convert(file).markdown))
            pairs.append(shares)
        cells = [f"{share:.1%}" for share in shares] + [""] * (2 - len(shares))
        missing = " ".join(sorted(numbers(shown) - numbers(converted)))
        row(file.name, str(len(words(shown))), *cells, str(len(numbers(shown))), missing)
    print()
    summarize("pixgate", ours)
    for name, column in zip(("pixgate beside markitdown", "markitdown"), zip(*pairs, strict=True), strict=False):
        summarize(name, column)


def summarize(name: str, shares: Sequence[float]) -> None:
    print(f"{name}, {len(shares)} files: {statistics.mean(shares):.1%} on average, {min(shares):.1%} at worst")


def kept(shown: str, converted: str) -> float:
    return 1 - len(missing_words(shown, converted)) / len(words(shown))


def missing_words(shown: str, converted: str) -> set[str]:
    """LibreOffice clips and wraps words in narrow cells, so a piece of a word counts as kept if the word is."""
    joined = re.sub(r"\W|<br>", "", plain(converted))
    return {word for word in words(shown) - words(converted) if word not in joined}


def shown_text(file: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        profile = f"-env:UserInstallation={Path(folder, 'profile').as_uri()}"
        output(["soffice", profile, "--headless", "--convert-to", "pdf", "--outdir", folder, str(file)])
        return output(["pdftotext", "-raw", str(Path(folder, file.stem + ".pdf")), "-"])


def converted_text(file: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        config, saved = Path(folder, "config"), Path(folder, "request")
        limits = {"max_characters": 10**8, "max_page_images": 0}
        config.write_text(json.dumps({"upstream": "http://127.0.0.1:9", "store": "memory", "documents": limits}))
        saved.write_bytes(body([file_part(file.read_bytes())]))
        sent = output([stand.binary(), "rewrite", "--config", str(config), "--profile", "vllm", str(saved)])
    return "\n".join(part["text"] for part in json.loads(sent)["messages"][-1]["content"])


def words(text: str) -> set[str]:
    """Chinese and Japanese have no spaces, so each pair of neighbouring characters counts as a word."""
    text = plain(text)
    return set(re.findall(rf"[^\W\d_{IDEOGRAPHS}]+", text)) | set(re.findall(rf"(?=([{IDEOGRAPHS}]{{2}}))", text))


def numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+(?:[.,]\d+)*", plain(text)))


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", re.sub(r"\*+|~~|</?su[bp]>", "", text)).casefold()


def output(command: Sequence[str]) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def timed(markitdown: MarkItDown, file: bytes) -> float:
    began = time.perf_counter()
    markitdown.convert_stream(io.BytesIO(file))
    return time.perf_counter() - began


def convert(connection: Connection, file: bytes) -> float:
    """Seconds for a request with a copy of `file` that pixgate has not seen."""
    copy = io.BytesIO(file)
    with zipfile.ZipFile(copy, "a") as archive:
        archive.comment = b"%d" % next(COPIES)
    return connection.exchange(request(file_part(copy.getvalue())))


def file_part(file: bytes) -> dict[str, object]:
    url = f"data:application/octet-stream;base64,{base64.b64encode(file).decode()}"
    return {"type": "file", "file": {"filename": "report", "file_data": url}}


def sentence(seed: int, length: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=length))


def report(paragraphs: int) -> bytes:
    document, file = docx.Document(), io.BytesIO()
    for index in range(paragraphs):
        document.add_paragraph(sentence(index, 40)).add_run(sentence(index, 3)).bold = True
    document.save(file)
    return file.getvalue()


def workbook(rows: int) -> bytes:
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for index in range(rows):
        sheet.append([sentence(index, 4), *(index * 7.25 + column for column in range(9))])
    book.save(file)
    return file.getvalue()


def deck(slides: int) -> bytes:
    presentation, file = pptx.Presentation(), io.BytesIO()
    for index in range(slides):
        for shape in presentation.slides.add_slide(presentation.slide_layouts[1]).placeholders:
            shape.text = "\n".join(sentence(index + line, 8) for line in range(4))
    presentation.save(file)
    return file.getvalue()


KINDS: list[tuple[str, Callable[[int], bytes], int]] = [
    ("Word, {} paragraphs", report, 500),
    ("Excel, {} rows of 10", workbook, 5000),
    ("PowerPoint, {} slides", deck, 40),
]

if __name__ == "__main__":
    main()
