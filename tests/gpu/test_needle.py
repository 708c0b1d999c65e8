"""examples/needle, on the real driver."""

import json
import re
import shutil

import pytest

from support.processes import ROOT, needs_gpu, run

pytestmark = needs_gpu


def test_the_needle_is_lost_without_inlane_and_kept_with_it(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    program = tmp_path / "needle"
    run(
        [
            "nvcc",
            "-O2",
            "-g",
            "-arch=native",
            ROOT / "examples" / "needle" / "needle.cu",
            "-lcublas",
            "-o",
            program,
        ],
        driver="real",
    )
    plain = run([program], driver="real")
    repaired = run([program], driver="real", preload=True, INLANE_PASSES="+eager-scratch", INLANE_STRICT=1)
    print(plain.stdout, repaired.stdout, repaired.stderr)
    for result, kept in [(plain, False), (repaired, True)]:
        rows = list(map(json.loads, result.stdout.splitlines()))
        assert len(rows) == 16
        assert {(row["corrected_finds_it"], row["faulty_finds_it"], row["identical"]) for row in rows} == {
            (True, kept, kept)
        }
    assert "stray-work (certain, repaired) in graph 2, 12 times" in repaired.stderr
    assert re.search(r"called at needle.cu:\d+ in Model::expand", repaired.stderr)
