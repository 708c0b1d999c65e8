"""Each driver call that inlane itself makes fails once, and the program must not notice."""

import json
import sys

import pytest

from support.processes import BUILT, TESTS, needs_gpu, run

ALWAYS = {
    "cuStreamGetCaptureInfo_v3",
    "cuGraphClone",
    "cuGraphAddKernelNode_v2",
    "cuGraphRemoveDependencies_v2",
}


@pytest.mark.parametrize(
    ("driver", "preload"),
    [("standin", True), pytest.param("real", [BUILT / "libinlane_failing.so"], marks=needs_gpu)],
    ids=["standin", "real"],
)
@pytest.mark.parametrize(
    ("variables", "also"),
    [
        ({}, set()),
        ({"INLANE_PASSES": "+memset-kernel"}, {"cuKernelGetFunction", "cuGraphExecKernelNodeSetParams_v2"}),
        ({"INLANE_STRICT": 1}, {"cuFuncGetParamInfo"}),
    ],
    ids=["default", "memset-kernel", "checks"],
)
def test_the_program_goes_on_with_the_right_results(driver, preload, variables, also):
    program = TESTS / "stress" / "programs" / "failing_calls.py"
    result = run([sys.executable, program], driver=driver, preload=preload, STANDIN_DEVICES=1, **variables)
    assert json.loads(result.stdout).keys() >= ALWAYS | also
    assert "whose edges or memsets were changed" in result.stderr
