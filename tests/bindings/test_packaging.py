"""Installs inlane as users do, outside the checkout. These tests download build requirements."""

import shutil
import sys

import pytest

from support.processes import BUILT, ROOT, run, summaries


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


def test_a_wheel_built_from_a_git_url_runs_the_demo_in_a_new_environment(clone, tmp_path):
    run([sys.executable, "-m", "venv", tmp_path / "env"])
    pip, inlane = (tmp_path / "env" / "bin" / name for name in ("pip", "inlane"))
    run([pip, "wheel", "--no-deps", f"git+{clone.as_uri()}"], cwd=tmp_path)
    run([pip, "install", *tmp_path.glob("inlane-*.whl")])
    assert "bundled recording" in run([inlane, "demo"], cwd=tmp_path, STANDIN_DEVICES=0).stdout
    assert "The outputs are identical" in run([inlane, "demo"], cwd=tmp_path).stdout
    assert run([inlane, "lib-path"]).stdout.startswith(str(tmp_path))


def test_a_cpp_program_links_to_the_installed_library(clone, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("the example needs the CUDA toolkit")
    prefix = tmp_path / "prefix"
    for source, build in [
        (clone, tmp_path / "inlane"),
        (clone / "examples" / "fork_join", tmp_path / "example"),
    ]:
        options = [
            f"-DCMAKE_INSTALL_PREFIX={prefix}",
            f"-DCUDA_cuda_driver_LIBRARY={BUILT}/standin/libcuda.so.1",
        ]
        run(["cmake", "-S", source, "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Debug", *options])
        run(["cmake", "--build", build])
        run(["cmake", "--install", build])
    assert summaries(run([tmp_path / "example" / "fork_join"])) == [(1, 1, 0, 21, 2)]
