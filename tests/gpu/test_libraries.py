"""Unmodified Python programs on the real driver."""

import json
import re
import sys
from importlib.util import find_spec

import pytest

from support.processes import INLANE, ROOT, TESTS, needs_gpu, run, summaries

pytestmark = needs_gpu


def require(package):
    if find_spec(package) is None:
        pytest.skip(f"needs {package}")


def test_pytorch_layers_go_from_130_streams_to_3():
    require("torch")
    command = [sys.executable, ROOT / "examples" / "pytorch_layers.py"]
    prefixes = [], [*INLANE, "run", "--"], [*INLANE, "run", "--passes", "+join-adjacent", "--"]
    plain, linked, moved = (json.loads(run([*prefix, *command], driver="real").stdout) for prefix in prefixes)
    print(plain, linked, moved)
    assert (plain["streams"], linked["streams"], moved["streams"]) == (130, 3, 3)
    assert moved["main_chain_streams"] == 1
    for fixed in (linked, moved):
        assert fixed["finite"]
        assert (fixed["output"], fixed["kernels"]) == (plain["output"], plain["kernels"])
        assert fixed["side_overlap"] > 0.8 * plain["side_overlap"] > 0


@pytest.mark.parametrize(
    ("case", "package", "rewritten"),
    [
        ("cublas", "torch", 2),
        ("cudnn", "torch", 1),
        ("triton_kernels", "triton", 1),
        ("torch_compile", "triton", 0),
        ("nccl", "torch", 1),
        ("cupy_streams", "cupy", 1),
        ("jax_jit", "jax", 0),
    ],
)
def test_same_results_with_and_without_inlane(case, package, rewritten):
    require(package)
    command = [sys.executable, TESTS / "gpu" / "programs" / "libraries.py", case]
    plain, preloaded = (run(command, driver="real", preload=preload) for preload in (False, True))
    print(preloaded.stderr)
    [digest] = re.findall("^result: .*", plain.stdout, re.M)
    assert digest in preloaded.stdout
    seen, done, passed_through, _, _ = summaries(preloaded)[-1]
    assert seen > 0
    assert done >= rewritten
    assert passed_through == 0
