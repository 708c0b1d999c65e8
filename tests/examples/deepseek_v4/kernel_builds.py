"""Builds a target when a test first needs it. A folder named in DSV4_BUILD is used as it is."""

import fcntl
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from dsv4.library import BUILD, SOURCE

HIP_TOOLS = ["clang++-19", "clang-offload-bundler-19", "ld.lld-19"]
HAS_HIP = all(map(shutil.which, HIP_TOOLS)) and Path("/usr/include/hip").is_dir()
HIP_PACKAGES = "clang-19, clang-tools-19, lld-19 and libamdhip64-dev"
MISSING = {} if HAS_HIP else dict.fromkeys(["hip", "gfx942"], HIP_PACKAGES)
if not shutil.which("nvcc"):
    MISSING["cuda"] = "nvcc"


def cmake(*arguments):
    result = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@cache
def built(target):
    path = BUILD / ("dsv4_gfx942.co" if target == "gfx942" else f"libdsv4_{target}.so")
    if "DSV4_BUILD" in os.environ:
        if not path.exists():
            pytest.skip(f"needs {path.name} in DSV4_BUILD")
        return path
    if target in MISSING:
        pytest.skip(f"needs {MISSING[target]}")
    platforms = ";".join(name for name in ("cpu", "cuda", "hip", "gfx942") if name not in MISSING)
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / "lock").open("w") as lock:  # pytest's workers share the folder.
        fcntl.flock(lock, fcntl.LOCK_EX)
        cmake("-S", SOURCE, "-B", BUILD, f"-DDSV4_PLATFORMS={platforms}")
        cmake("--build", BUILD, "--parallel", "2", "--target", f"dsv4_{target}")
    return path
