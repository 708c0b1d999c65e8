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
    chosen, variables = CHOSEN, {}
    if mode == "recording":  # which takes a deep Python stack at every launch, the same by any route
        chosen = CHOSEN or "not dlsym and not export and not cuda12"
        variables = {"INLANE_OUT": tmp_path, "INLANE_TEST_SEEDS": 30}
    variables |= {name: value for name, value in os.environ.items() if name == "INLANE_TEST_SEEDS"}
    # Capturing descriptors would swallow a sanitizer's last words.
    options = ["-q", "--tb=short", "--capture=sys", "-p", "no:cacheprovider", "-k", chosen]
    result = run(
        [sys.executable, "-m", "pytest", *options, TESTS / "conformance"],
        driver=driver,
        preload=mode != "plain",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
        **variables,
    )
    print(result.stdout)
    assert bool(summaries(result)) == (mode != "plain")
