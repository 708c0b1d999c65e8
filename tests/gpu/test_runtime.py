"""CUDA C++ programs on the real driver, with each way of linking the runtime."""

import os
import shutil

import pytest

from support.processes import TESTS, needs_gpu, run, summaries

pytestmark = needs_gpu

BUILDS = {
    "static": ["--cudart=static"],
    "shared": ["--cudart=shared"],
    "per-thread": ["--cudart=static", "--default-stream=per-thread"],
}
# Builds of runtime.cu made with other CUDA versions, separated by colons.
PREBUILT = list(filter(None, os.environ.get("INLANE_TEST_PREBUILT", "").split(":")))

EXPECTED = {
    "programmatic_launch": 12,
    "cluster_launch": 12 * 4 * 4,
    "allocation_nodes": sum(range(12)),
    "conditional_nodes": 5,
    "executable_updates": 11 * 10 + 1000,
    "copies_and_memsets": sum(range(1, 13)),
    "mutual_wait": 2 * 12,
    "green_context": 16,
}


@pytest.mark.parametrize("build", [*BUILDS, *PREBUILT])
def test_same_results_with_and_without_inlane(build, tmp_path):
    program = build
    if build in BUILDS:
        if not shutil.which("nvcc"):
            pytest.skip("needs nvcc")
        program, source = tmp_path / "runtime", TESTS / "gpu" / "programs" / "runtime.cu"
        run(
            ["nvcc", "-std=c++17", "-arch=sm_90", *BUILDS[build], source, "-o", program, "-lcuda"],
            driver="real",
        )
    for connections in (8, 1):
        for preload in (False, True):
            result = run([program], driver="real", preload=preload, CUDA_DEVICE_MAX_CONNECTIONS=connections)
            assert {
                name: int(value) for name, value in map(str.split, result.stdout.splitlines())
            } == EXPECTED
        assert summaries(result)[-1][:3] == (8, 8, 0)
