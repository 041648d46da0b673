"""What can be shown of deploy/ without a container engine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from PIL import Image

from conftest import Site
from rig import PIXGATE, REPOSITORY, ask, colour_of, data_url, image_in, raster, svg, variables, wait_until

DEPLOY = REPOSITORY / "deploy"
USER = 65532
WHITE, GREEN = (248, 248, 248), (16, 160, 64)


@pytest.mark.parametrize("has_volume", [False, True])
def test_it_works_as_nobody_in_an_empty_read_only_root(site: Site, has_volume: bool) -> None:
    """The root is the image's, less its fonts and certificates; it has no /proc, /dev, /tmp or /etc either."""
    root = site.mount(site.folder / "root", "1g")
    subprocess.run([DEPLOY / "make-root", PIXGATE, root], check=True)
    licences = {path.name for path in root.glob("licenses/*")}
    assert {"LICENSE", "LICENSE-DejaVu", "LICENSE-PDF-fonts-and-CMaps", "libc6", "tesseract-ocr-eng"} <= licences
    assert "ffmpeg" in licences
    files = {path.name for path in root.rglob("*") if path.is_file() and path.parent.name != "licenses"}
    others = {name for name in files if ".so" not in name}
    assert others == {"pixgate", "ffmpeg", "ffprobe", "tesseract", "eng.traineddata"}
    if has_volume:
        os.chown(site.mount(root / "data", "8m"), USER, USER)
    site.remount(root, "ro")

    command = [str(shutil.which("unshare")), f"--root={root}", f"--setuid={USER}", f"--setgid={USER}", "/pixgate"]
    command = [str(shutil.which("env")), "PATH=/usr/bin", "TMPDIR=/data", *command]
    pixgate = site.start(command, store="/data/store", log_format="json")
    assert f"Uid:\t{USER}\t{USER}" in Path(f"/proc/{pixgate.process.pid}/status").read_text()

    lettered = svg(WHITE, '<text x="20" y="56" font-size="40">PIER 7</text>')
    parts = pixgate.forward(ask("sighted", lettered, raster(Image.new("RGB", (2000, 1000), GREEN), "BMP")))
    drawing, converted = (part for part in parts if "image_url" in part)
    ink = sum(image_in(drawing).convert("L").histogram()[:64])
    assert colour_of(drawing) == WHITE and ink > 500, "the text was not drawn"
    assert colour_of(converted) == GREEN and image_in(converted).size == (1568, 784)

    assert subprocess.run([*command, "health"], env=pixgate.environment).returncode == 0
    assert (pixgate.metric("pixgate_store_errors_total") == 0) == has_volume
    store = root / "data/store/v1"
    assert not has_volume or wait_until(lambda: len([*store.glob("originals/*"), *store.glob("renditions/*")]) == 4)
    assert "PIER 7" in pixgate.forward(ask("blind", lettered))[1]["text"]
    film = subprocess.check_output(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc2=d=2", "-f", "webm", "-"])
    parts = pixgate.forward(ask("blind", data_url("video/webm", film)))
    assert ("the frame at 0:00]" in json.dumps(parts)) == has_volume, parts
    assert pixgate.stop() == 0
    assert all(json.loads(line)["message"] for line in pixgate.log.read_text().splitlines())


def test_the_compose_file_is_valid_and_needs_a_token(tmp_path: Path) -> None:
    def config(**environment: str) -> "subprocess.CompletedProcess[str]":
        command = ["docker-compose", "--file", str(DEPLOY / "compose.yaml"), "config"]
        environment |= {"PATH": os.environ["PATH"], "PWD": str(tmp_path), "HOME": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    resolved = config(PIXGATE_ACCESS_TOKEN="made-up")
    assert resolved.returncode == 0, resolved.stderr
    services = yaml.safe_load(resolved.stdout)["services"]
    assert services["agent"]["environment"]["ANTHROPIC_BASE_URL"].endswith("/_pixgate/key/made-up/anthropic")
    assert "choose a token" in config().stderr


def test_the_manifest_meets_the_schema_and_its_settings_work(site: Site) -> None:
    manifest = DEPLOY / "kubernetes.yaml"
    subprocess.run(["kubernetes-validate", "--strict", manifest], check=True)
    [sidecar] = yaml.safe_load(manifest.read_text())["spec"]["template"]["spec"]["initContainers"]
    given = {variable["name"]: variable["value"] for variable in sidecar["env"]}
    defaults = re.sub(r"(?m)^( *)#(?=[a-z])", r"\1", (REPOSITORY / "config.example.yaml").read_text())
    assert set(given) <= set(variables(yaml.safe_load(defaults)))

    settings = {name.removeprefix("PIXGATE_").lower(): value for name, value in given.items()}
    del settings["listen"], settings["store"]
    assert colour_of(site.start([str(PIXGATE)], **settings).forward(ask("sighted", svg(GREEN)))[1]) == GREEN
