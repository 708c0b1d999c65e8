"""Comparisons of tensors, and child processes that find the package."""

import os
import subprocess
import sys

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


def python(*arguments, **variables):
    path = os.pathsep.join(filter(None, [str(SOURCE), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path} | variables
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1800)
    print(result.stdout, result.stderr[-4000:])
    assert result.returncode == 0
    return result.stdout
