"""The Windows binary, under Wine."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from PIL import Image

from conftest import Site
from loopback import free_port, is_listening
from rig import REPOSITORY, ask, ask_about_pdf, colour_of, image_in, raster, svg, wait_until

EXE = os.environ["PIXGATE_EXE"]
WINE = {"WINEPREFIX": os.environ["WINEPREFIX"], "WINEDEBUG": "-all", "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
COMMAND = ["/usr/bin/env", *(f"{name}={value}" for name, value in WINE.items()), "wine", EXE]
GREEN = (16, 160, 64)


@pytest.fixture(autouse=True)
def wine_server() -> Iterator[None]:
    # A server that the first program started would inherit its pipes, and keep them open.
    subprocess.run(["wineserver", "--persistent"], env=WINE, check=True)
    subprocess.run(["wine", "wineboot"], env=WINE, check=True)
    yield
    subprocess.run(["wineserver", "--kill"], env=WINE)
    subprocess.run(["wineserver", "--wait"], env=WINE)


def on_windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def run(*args: str, **variables: str) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run([*COMMAND, *args], env=variables, capture_output=True, timeout=300)


def test_rewrite_gives_the_same_bytes_as_on_linux() -> None:
    request = REPOSITORY / "fixtures/requests/chat.json"
    native = subprocess.run(
        [os.environ["PIXGATE"], "rewrite", request], env={"PIXGATE_STORE": "memory"}, capture_output=True
    )
    assert b"data:image/png" in native.stdout
    assert run("rewrite", on_windows(request), PIXGATE_STORE="memory").stdout == native.stdout


def test_the_proxy_converts_and_its_store_outlives_it(site: Site) -> None:
    store = site.folder / "the störe"
    pixgate = site.start(COMMAND, store=on_windows(store))
    request = ask("sighted", svg(GREEN), raster(Image.new("RGB", (2000, 1000), GREEN), "BMP"))
    sent = pixgate.forward(request)
    assert colour_of(sent[1]) == GREEN and image_in(sent[2]).size == (1568, 784)
    assert "Pier 7 is closed" in str(pixgate.forward(ask_about_pdf("blind", "Pier 7 is closed")))
    assert pixgate.metric("pixgate_store_errors_total") == 0

    assert wait_until(lambda: len(list(store.glob("v1/renditions/*"))) >= 2)
    pixgate.process.kill()
    assert wait_until(lambda: not is_listening(pixgate.port))
    pixgate.start()
    assert pixgate.forward(request) == sent
    assert re.search(rb'store_lookups_total{result="backend"} [1-9]', pixgate.send("/_pixgate/metrics")[1])


def test_a_worker_that_runs_out_of_time_is_stopped(site: Site) -> None:
    pixgate = site.start(COMMAND, limits={"image_time": 1})
    blur = '<filter id="f"><feTurbulence numOctaves="99999" baseFrequency="0.9"/></filter>'
    costly = svg(GREEN, blur + '<rect width="240" height="80" filter="url(#f)"/>' * 200)
    assert "text" in pixgate.forward(ask("sighted", costly))[1]
    assert pixgate.metric("pixgate_worker_kills_total") >= 1


def test_an_attached_file_reaches_the_model(site: Site) -> None:
    store = on_windows(site.folder / "store")
    Image.new("RGB", (80, 40), GREEN).save(site.folder / "my phöto.bmp")
    token = run("attach", on_windows(site.folder / "my phöto.bmp"), PIXGATE_STORE=store).stdout.decode().strip()
    parts = site.start(COMMAND, store=store).forward(ask("sighted", text=f"See {token}"))
    assert [colour_of(part) for part in parts if "image_url" in part] == [GREEN]


def test_the_inspector_answers_only_a_program_that_is_known_to_be_the_users_own(site: Site) -> None:
    pixgate = site.start(COMMAND)
    # Wine lists a Linux program's socket without its process.
    assert pixgate.send("/_pixgate/")[0] == 403
    script = site.folder / "get.vbs"
    script.write_text(
        'Set request = CreateObject("WinHttp.WinHttpRequest.5.1")\n'
        f'request.Open "GET", "http://127.0.0.1:{pixgate.port}/_pixgate/", False\n'
        "request.Send\n"
        "WScript.Quit request.Status\n"
    )
    assert subprocess.run(["wine", "cscript", on_windows(script)], env=WINE, timeout=60).returncode == 200


def test_a_saved_config_is_reloaded(site: Site) -> None:
    config = site.folder / "config.yaml"
    config.write_text("")
    pixgate = site.start([*COMMAND, "--config", on_windows(config)])
    config.write_text("vision:\r\n  max_edge_pixels: 120\r\n  max_tiles: 1\r\n", encoding="utf-16")
    assert wait_until(lambda: "changed vision.max_edge_pixels" in pixgate.log.read_text())


def test_the_tasks_command_runs_the_proxy_until_its_launch_file_is_removed(tmp_path: Path) -> None:
    port = free_port()
    launch = {"variables": {"PIXGATE_LISTEN": str(port)}, "log_file": on_windows(tmp_path / "service.log")}
    (tmp_path / "launch.json").write_text(json.dumps(launch))
    with subprocess.Popen([*COMMAND, "service", "run", on_windows(tmp_path / "launch.json")]) as task:
        assert wait_until(lambda: is_listening(port) and "listening" in (tmp_path / "service.log").read_text())
        (tmp_path / "launch.json").unlink()
        assert task.wait(60) == 0 and wait_until(lambda: not is_listening(port))
