"""Runs tests/conformance in a child process, on each driver, with inlane and without."""

import os
import sys

import pytest

from support.processes import DRIVERS, TESTS, VARIANT, run, summaries

# Other builds are many times slower, so they take one mode. Recording runs the most code.
MODES = (
    ["preloaded"]
    if VARIANT.emulator
    else ["recording"]
    if VARIANT.sanitizer
    else ["plain", "preloaded", "recording"]
)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("driver", DRIVERS)
def test_conformance(driver, mode, tmp_path):
    result = run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", TESTS / "conformance"],
        driver=driver,
        preload=mode != "plain",
        INLANE_OUT=tmp_path if mode == "recording" else "",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
        **{name: value for name, value in os.environ.items() if name == "INLANE_TEST_SEEDS"},
    )
    print(result.stdout)
    assert bool(summaries(result)) == (mode != "plain")
