"""Fixtures that start what a test needs, and stop it afterwards."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from loopback import raise_loopback
from rig import PIXGATE, Pixgate, Provider


class Site:
    """A folder and an upstream, with the proxies and mounts of one test."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.provider = Provider()
        self.proxies: list[Pixgate] = []
        self.mounts: list[Path] = []

    def start(self, command: Sequence[str] = (str(PIXGATE),), **settings: object) -> Pixgate:
        log = self.folder / f"log-{len(self.proxies)}"
        self.proxies.append(Pixgate(log, {"upstream": self.provider.url, **settings}, command))
        return self.proxies[-1]

    def mount(self, place: Path, size: str) -> Path:
        place.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", place], check=True)
        self.mounts.append(place)
        return place

    def remount(self, place: Path, options: str) -> None:
        subprocess.run(["mount", "-o", f"remount,{options}", place], check=True)


def pytest_sessionstart() -> None:
    raise_loopback()
    expect.set_options(timeout=60_000)


@pytest.fixture
def site(tmp_path: Path) -> Iterator[Site]:
    site = Site(tmp_path)
    yield site
    for proxy in site.proxies:
        proxy.process.kill()
        proxy.process.wait()
    site.provider.stop()
    for place in reversed(site.mounts):
        subprocess.run(["umount", "--lazy", place], check=True)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Any script error or breach of the page's policy fails the test."""
    page = browser.new_page()
    page.set_default_timeout(60_000)
    errors: list[str] = []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda line: errors.append(line.text) if "Failed to load resource" not in line.text else None)
    yield page
    page.close()
    assert errors == []
