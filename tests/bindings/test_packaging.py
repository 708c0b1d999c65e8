"""Installs inlane as users do, outside the checkout. These tests download build requirements."""

import os
import platform
import re
import shutil
import sys

import pytest

from support.processes import BUILT, ROOT, TESTS, run, summaries

PORTABLE = shutil.which("micromamba") is not None
needs_micromamba = pytest.mark.skipif(not PORTABLE, reason="a portable wheel needs micromamba")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that git would have, changes included."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("source")
    for name in run(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT).stdout.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run(["git", *arguments], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """From a git URL. One build serves all these tests: the portable one, wherever that can be made."""
    out, url = tmp_path_factory.mktemp("wheel"), f"git+{clone.as_uri()}"
    options = {"driver": None, "SKBUILD_CMAKE_DEFINE": "CMAKE_CXX_FLAGS_RELEASE=-O0"}  # in half the time
    if PORTABLE:
        run([ROOT / "dev", "wheel", "--python", sys.executable, "--source", url, "--out", out], **options)
    else:
        run([sys.executable, "-m", "pip", "wheel", "--no-deps", url], cwd=out, **options)
    [file] = out.iterdir()
    return file


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    shutil.unpack_archive(wheel, folder, "zip")
    return folder / "inlane"


def test_a_wheel_built_from_a_git_url_runs_the_demo_in_a_new_environment(wheel, tmp_path):
    run([sys.executable, "-m", "venv", tmp_path / "env"])
    pip, inlane = (tmp_path / "env" / "bin" / name for name in ("pip", "inlane"))
    run([pip, "install", wheel])
    assert "bundled recording" in run([inlane, "demo"], cwd=tmp_path, STANDIN_DEVICES=0).stdout
    assert "The outputs are identical" in run([inlane, "demo"], cwd=tmp_path).stdout
    assert run([inlane, "lib-path"]).stdout.startswith(str(tmp_path))


def test_the_module_exports_only_its_entry(unpacked):
    [module] = unpacked.glob("_core.*.so")
    assert run(["nm", "-D", "--defined-only", module]).stdout.split()[2::3] == ["PyInit__core"]


@needs_micromamba
def test_the_wheel_needs_no_more_than_glibc_2_28(wheel, unpacked):
    assert wheel.name.endswith(f"-manylinux_2_28_{platform.machine()}.whl")
    files = sorted(unpacked.parent.rglob("*.so*"))
    assert [file.name.split(".")[0] for file in files] == ["_core", "libinlane"]
    for file in files:
        needs = run(["readelf", "--wide", "--dynamic", "--version-info", file]).stdout
        versions = set(re.findall(r"Name: (\w+)_(\d+)\.(\d+)", needs))
        assert {library for library, _, _ in versions} == {"GLIBC"}
        assert max((int(major), int(minor)) for _, major, minor in versions) <= (2, 28)
        assert not re.search(r"RPATH|RUNPATH|libstdc\+\+|libgcc", needs)
    # Before glibc 2.34, a std::mutex does nothing unless libpthread was there when its user was loaded.
    assert "[libpthread.so.0]" in needs


@needs_micromamba
def test_the_library_rewrites_a_graph_under_glibc_2_28(unpacked, tmp_path):
    tools = ROOT / "build" / "manylinux"
    [compiler], [glibc] = tools.glob("bin/*-g++"), tools.glob("*/sysroot/lib64")
    cache = (BUILT.parent / "CMakeCache.txt").read_text()
    headers = [
        f"-I{folder}"
        for folder in (ROOT, ROOT / "plugin", *re.findall("INLANE_CUDA_INCLUDE_DIR:.*=(.*)", cache))
    ]
    standin = [f"-include{file}" for file in sorted((TESTS / "standin").glob("*.cpp"))]
    for arguments in (
        [*standin, "-xc++", os.devnull, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", "libcuda.so.1"],
        [ROOT / "examples" / "fork_join" / "fork_join.cpp", "-L.", "-l:libcuda.so.1", "-o", "fork_join"],
    ):
        run([compiler, "-std=c++20", "-pthread", *headers, *arguments, "-ldl"], cwd=tmp_path)
    old_loader = [glibc / "ld-2.28.so", "--library-path", f"{glibc}:{tools / 'lib'}:{tmp_path}"]
    result = run([*old_loader, tmp_path / "fork_join"], preload=[unpacked / "libinlane.so"], LD_DEBUG="libs")
    assert f"calling init: {glibc}/libc.so.6" in result.stderr
    assert summaries(result) == [(1, 1, 0, 21, 2)]


def test_a_portable_wheel_without_micromamba_says_so(clone, tmp_path):
    for tool in ("bash", "dirname", "realpath", "uname"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    result = run([clone / "dev", "wheel", "--python", sys.executable], status=2, PATH=tmp_path)
    assert "needs micromamba on PATH" in result.stderr
