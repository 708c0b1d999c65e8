"""Runs tests/conformance in a child process, on each driver, with inlane and without."""

import os
import sys

import pytest

from support.processes import DRIVERS, TESTS, VARIANT, run, summaries

MODES, CHOSEN = ["plain", "preloaded", "recording"], ""
if VARIANT.is_brief and VARIANT.emulator:
    MODES, CHOSEN = ["preloaded"], "test_capture.py"  # by every route to the driver
elif VARIANT.is_brief and VARIANT.sanitizer == "thread":
    MODES, CHOSEN = ["recording"], "several_threads"
elif VARIANT.is_brief:
    MODES = ["preloaded"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("driver", DRIVERS)
def test_conformance(driver, mode, tmp_path):
    # Capturing descriptors would swallow a sanitizer's last words.
    options = ["-q", "--tb=short", "--capture=sys", "-p", "no:cacheprovider", "-k", CHOSEN]
    result = run(
        [sys.executable, "-m", "pytest", *options, TESTS / "conformance"],
        driver=driver,
        preload=mode != "plain",
        INLANE_OUT=tmp_path if mode == "recording" else "",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
        **{name: value for name, value in os.environ.items() if name == "INLANE_TEST_SEEDS"},
    )
    print(result.stdout)
    assert bool(summaries(result)) == (mode != "plain")
