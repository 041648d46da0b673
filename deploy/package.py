#!/usr/bin/env python3
"""Packs one binary of pixgate for this platform as an archive, a wheel and two npm packages.

Needs Rust, npm, Python 3.11 and the packages in deploy/requirements.txt.
"""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

DEPLOY = Path(__file__).resolve().parent
REPOSITORY = DEPLOY.parent

# The names are those of Node.js, as PLATFORM-ARCHITECTURE. Each has its tag for a wheel.
PLATFORMS = {
    "darwin-arm64": "macosx_11_0_arm64",
    "darwin-x64": "macosx_10_12_x86_64",
    "linux-arm64": "manylinux_2_{glibc}_aarch64",
    "linux-x64": "manylinux_2_{glibc}_x86_64",
    "win32-x64": "win_amd64",
}
PROGRAM = "pixgate.exe" if sys.platform == "win32" else "pixgate"
ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}

# Rust supports no glibc before 2.17.
OLDEST_GLIBC = 17

Json = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=REPOSITORY / "target/packages", help="default: target/packages")
    parser.add_argument("--binary", type=Path, help="pack this binary, in place of a new release build")
    options = parser.parse_args()
    target = f"{sys.platform}-{ARCHITECTURES.get(platform.machine().lower())}"
    if target not in PLATFORMS:
        sys.exit(f"there is no package for {sys.platform} on {platform.machine()}")
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    metadata = json.loads(run(["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]))
    crate = next(package for package in metadata["packages"] if package["name"] == "pixgate")
    built = options.binary.resolve() if options.binary else build(Path(metadata["target_directory"]))
    if (version := run([str(built), "--version"]).decode().strip()) != f"pixgate {crate['version']}":
        sys.exit(f"{built} is {version}, but this checkout is pixgate {crate['version']}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = collect_shared_files(Path(scratch, f"pixgate-{crate['version']}-{target}"), metadata["packages"])
        binary = Path(shutil.copy(built, folder / PROGRAM))
        pack_wheel(folder, Path(scratch, "wheel"), crate, wheel_tag(binary, target), out)
        kind = "zip" if sys.platform == "win32" else "gztar"
        shutil.make_archive(str(out / folder.name), kind, scratch, folder.name)

        system, architecture = target.split("-")
        only_here: Json = {"os": [system], "cpu": [architecture]} | ({"libc": ["glibc"]} if system == "linux" else {})
        pack_for_npm(folder, f"pixgate-{target}", crate, only_here | {"preferUnplugged": True}, out)
        binary.unlink()
        (folder / "LICENSE-dependencies").unlink()
        shutil.copy(DEPLOY / "npm/pixgate.js", folder)
        binaries = {f"pixgate-{name}": crate["version"] for name in PLATFORMS}
        launcher = {"bin": {"pixgate": "pixgate.js"}, "engines": {"node": ">=18"}, "optionalDependencies": binaries}
        pack_for_npm(folder, "pixgate", crate, launcher, out)
    print(*sorted(out.iterdir()), sep="\n")


def build(target_directory: Path) -> Path:
    if sys.platform != "linux":
        run(["cargo", "build", "--locked", "--release"])
        return target_directory / "release" / PROGRAM
    # zig links against an older glibc than this machine has.
    triple = f"{platform.machine()}-unknown-linux-gnu"
    run(["cargo-zigbuild", "zigbuild", "--locked", "--release", f"--target={triple}.2.{OLDEST_GLIBC}"])
    return target_directory / triple / "release" / PROGRAM


def collect_shared_files(folder: Path, packages: Sequence[Json]) -> Path:
    """Every package holds these files. The licences of the crates demand that their notices go with the binary."""
    folder.mkdir()
    for pattern in ("README.md", "config.example.yaml", "LICENSE", "src/media/*/LICENSE-*"):
        for file in REPOSITORY.glob(pattern):
            shutil.copy(file, folder)
    notices = []
    for package in packages:
        files = sorted(Path(package["manifest_path"]).parent.iterdir())
        licences = [file for file in files if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE"))]
        notices.append(f"==== {package['name']} {package['version']} ({package['license']}) ====\n".encode())
        notices.extend(file.read_bytes() for file in licences if file.is_file())
    (folder / "LICENSE-dependencies").write_bytes(b"\n".join(notices))
    return folder


def pack_wheel(files: Path, folder: Path, crate: Json, tag: str, out: Path) -> None:
    """The wheel holds no Python. An installer puts what is under `scripts` on PATH."""
    name = f"pixgate-{crate['version']}"
    scripts, about = folder / f"{name}.data/scripts", folder / f"{name}.dist-info"
    scripts.mkdir(parents=True)
    (about / "licenses").mkdir(parents=True)
    shutil.copy(files / PROGRAM, scripts)
    licences = [Path(shutil.copy(file, about / "licenses")).name for file in sorted(files.glob("LICENSE*"))]
    fields = [
        "Metadata-Version: 2.4",
        "Name: pixgate",
        f"Version: {crate['version']}",
        f"Summary: {crate['description']}",
        f"Keywords: {','.join(crate['keywords'])}",
        f"License-Expression: {crate['license']}",
        *(f"License-File: {licence}" for licence in licences),
        "Description-Content-Type: text/markdown",
    ]
    (about / "METADATA").write_bytes("\n".join([*fields, "", ""]).encode() + (files / "README.md").read_bytes())
    (about / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: pixgate\nRoot-Is-Purelib: false\nTag: {tag}\n")
    run([sys.executable, "-m", "wheel", "pack", f"--dest-dir={out}", str(folder)])


def wheel_tag(binary: Path, target: str) -> str:
    """On Linux the tag names the newest glibc whose symbols the binary needs."""
    needed = map(int, re.findall(rb"\0GLIBC_2\.(\d+)", binary.read_bytes()))
    return "py3-none-" + PLATFORMS[target].format(glibc=max([OLDEST_GLIBC, *needed]))


def pack_for_npm(folder: Path, name: str, crate: Json, fields: Json, out: Path) -> None:
    shared = {key: crate[key] for key in ("version", "description", "license", "keywords")}
    (folder / "package.json").write_text(json.dumps({"name": name} | shared | fields, indent=2))
    run(["npm", "pack", "--loglevel=error", f"--pack-destination={out}"], folder)


def run(command: Sequence[str], folder: Path = REPOSITORY) -> bytes:
    # On Windows npm is a batch file, which only `which` finds.
    program = shutil.which(command[0]) or sys.exit(f"{command[0]} is not on PATH")
    return subprocess.run([program, *command[1:]], cwd=folder, stdout=subprocess.PIPE, check=True).stdout


if __name__ == "__main__":
    main()
