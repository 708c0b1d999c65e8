"""Packs a released server and what it needs beside PyTorch, for a Hopper machine that may have no network.

Files are left out and unused kernels are dropped, but no line of a server is edited.
"""

import fnmatch
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PYTHON_VERSION = "3.12"
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 40))]
ALWAYS_LEFT_OUT = ("*.data/scripts/*", "*/RECORD")


def archive_name(kind):
    return f"{kind.PACKAGE}-{kind.RELEASE}.tar.xz"


def download(requirements, folder):
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    target = [f"--python-version={PYTHON_VERSION}", *(f"--platform={platform}" for platform in PLATFORMS)]
    subprocess.run([*pip, *target, "-d", folder, *requirements], check=True)
    return sorted(folder.glob("*.whl"))


def extract(wheel, left_out, folder):
    with zipfile.ZipFile(wheel) as zipped:
        names = [name for name in zipped.namelist() if not any(fnmatch.fnmatch(name, p) for p in left_out)]
        zipped.extractall(folder, names)


def pack(kind, archive):
    """Needs PyPI, tar, xz and zstd, but no GPU. `kind` is a subclass of Server."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        wheels, packages = Path(temporary, "wheels"), Path(temporary, "packages")
        requirements = [f"{kind.PACKAGE}=={kind.RELEASE}", "-r", kind.FOLDER / "requirements.txt"]
        for wheel in download(requirements, wheels):
            extract(wheel, (*ALWAYS_LEFT_OUT, *kind.LEFT_OUT), packages)
        kind.shrink(packages)
        partial = archive.with_suffix(".partial")  # a later run must not take half an archive for a whole one
        reproducible = ["--sort=name", "--owner=0", "--group=0", "--mtime=2026-01-01 00:00Z"]
        subprocess.run(
            ["tar", "-C", packages, *reproducible, "-I", "xz -T0 -3", "-cf", partial, "."], check=True
        )
        partial.rename(archive)


def unpack(archive, folder):
    subprocess.run(["tar", "-C", folder, "-I", "xz -T0", "-xf", archive], check=True)


def compress(folder, archive):
    """For logs, traces and recordings. A server may still be writing, which tar reports as a failure."""
    tar = ["tar", "-C", folder.parent, "--warning=no-file-changed", "-I", "xz -T0 -1"]
    subprocess.run([*tar, "-cf", archive, folder.name], check=False)
