"""Comparisons of tensors, and child processes that find the package."""

import os
import subprocess
import sys
from pathlib import Path

from dsv4.library import SOURCE


def relative_error(actual, expected, axis=None):
    assert actual.shape == expected.shape
    actual, expected = actual.detach().float(), expected.detach().float()
    return (actual - expected).norm(dim=axis) / expected.norm(dim=axis)


def assert_near(actual, expected, tolerance=5e-3):
    assert relative_error(actual, expected) < tolerance


def assert_tokens_near(actual, expected, tolerance, outliers=0.1):
    """Rounding can tip a token's choice of experts or keys, which then moves that token by much more."""
    errors = relative_error(actual, expected, 1)
    share = (errors > tolerance).float().mean()
    print(f"median error {errors.median():.4f}, worst {errors.max():.4f}, {share:.1%} over {tolerance}")
    assert errors.isfinite().all()
    assert share <= outliers


def child_environment(**variables):
    path = os.pathsep.join(
        filter(None, [str(SOURCE), str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    )
    return os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"} | variables


def python(*arguments, **variables):
    environment = child_environment(**variables)
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1800)
    print(result.stdout, result.stderr[-4000:])
    assert result.returncode == 0
    return result.stdout


def torchrun_on_path(folder):
    """A PATH whose torchrun is that of this Python."""
    (folder / "torchrun").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m torch.distributed.run "$@"\n')
    (folder / "torchrun").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
