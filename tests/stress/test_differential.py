"""Random programs give the same results and status codes with inlane as without."""

import os
import sys
from functools import cache

import pytest

from support.processes import DRIVERS, TESTS, run, summaries

SEEDS = int(os.environ.get("INLANE_TEST_SEEDS", "300"))
COMMAND = [sys.executable, TESTS / "stress" / "programs" / "differential.py", 0, SEEDS]


@cache
def without_inlane(driver):
    return run(COMMAND, driver=driver).stdout.splitlines()


@pytest.mark.parametrize(
    "passes",
    ["", "+memset-kernel", "+join-adjacent", "+join-adjacent,+keep-edges", "+join-adjacent,+memset-kernel"],
)
@pytest.mark.parametrize("driver", DRIVERS)
def test_inlane_makes_no_difference(driver, passes):
    result = run(COMMAND, driver=driver, preload=True, INLANE_PASSES=passes)
    assert result.stdout.splitlines() == without_inlane(driver)
    assert {"0", "1", "910"} <= set(result.stdout.split())
    _, rewritten, passed_through, *_ = summaries(result)[-1]
    assert (rewritten > SEEDS / 4, passed_through) == (True, 0)
