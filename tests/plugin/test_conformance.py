"""Runs tests/conformance in a child process, on each driver, with inlane and without."""

import sys

import pytest

from support.processes import DRIVERS, TESTS, run, summaries


@pytest.mark.parametrize("mode", ["plain", "preloaded", "recording"])
@pytest.mark.parametrize("driver", DRIVERS)
def test_conformance(driver, mode, tmp_path):
    result = run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", TESTS / "conformance"],
        driver=driver,
        preload=mode != "plain",
        INLANE_OUT=tmp_path if mode == "recording" else "",
    )
    print(result.stdout)
    assert bool(summaries(result)) == (mode != "plain")
