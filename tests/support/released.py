"""The released wheels of the servers, unpacked and importable without all that a server needs."""

import importlib.machinery
import importlib.util
import os
import subprocess
import sys
import zipfile
from pathlib import Path

RELEASES = {"sglang": "1.0.1", "vllm": "0.35.0", "torch-memory-saver": "0.0.10"}


def unpacked(cache):
    """Downloads once. INLANE_TEST_SERVERS names a folder that was prepared elsewhere."""
    folder = Path(os.environ.get("INLANE_TEST_SERVERS", cache / "-".join(RELEASES.values()))).absolute()
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.{os.getpid()}")
        platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_28", "_2_34")]
        options = [
            "-q",
            "--no-deps",
            "--only-binary=:all:",
            "--python-version=3.12",
            *platforms,
            "-d",
            partial,
        ]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, *map("==".join, RELEASES.items())], check=True
        )
        for wheel in list(partial.glob("*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(
                    partial,
                    [n for n in archive.namelist() if n.endswith((".py", "METADATA")) or "_preload_" in n],
                )
            wheel.unlink()
        if not folder.exists():
            partial.rename(folder)
    return folder


def skip_initialisation(*packages):
    """Their __init__ files import the whole server. The modules inside them are imported as released."""
    for name in packages:
        locations = importlib.util.find_spec(name).submodule_search_locations
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(locations)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if "." in name:
            setattr(sys.modules[name.rpartition(".")[0]], name.rpartition(".")[2], sys.modules[name])
