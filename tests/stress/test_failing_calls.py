"""Each driver call that inlane itself makes fails once, and the program must not notice."""

import json
import sys

import pytest

from support.processes import BUILT, DRIVERS, TESTS, VARIANT, needs_gpu, run

ALWAYS = {"cuStreamGetCaptureInfo_v3", "cuGraphAddDependencies_v2", "cuGraphRemoveDependencies_v2"}


@pytest.mark.parametrize(
    ("driver", "preload"),
    [("standin", True), pytest.param("real", [BUILT / "libinlane_failing.so"], marks=needs_gpu)],
    ids=["standin", "real"],
)
@pytest.mark.parametrize(
    ("variables", "also"),
    [
        ({}, set()),
        ({"INLANE_PASSES": "+join-adjacent"}, {"cuGraphClone", "cuGraphAddKernelNode_v2"}),
        ({"INLANE_PASSES": "+memset-kernel"}, {"cuKernelGetFunction", "cuGraphExecKernelNodeSetParams_v2"}),
        ({"INLANE_STRICT": 1}, {"cuFuncGetParamInfo"}),
    ],
    ids=["default", "join-adjacent", "memset-kernel", "checks"],
)
def test_the_program_goes_on_with_the_right_results(driver, preload, variables, also):
    program = TESTS / "stress" / "programs" / "failing_calls.py"
    result = run([sys.executable, program], driver=driver, preload=preload, STANDIN_DEVICES=1, **variables)
    assert json.loads(result.stdout).keys() >= ALWAYS | also


PATHS = {
    "event_nodes": {"cuGraphAddEventRecordNode", "cuGraphAddEventWaitNode"},
    "empty_nodes": {"cuGraphAddEmptyNode"},
    "unmovable_nodes": {"cuGraphMemAllocNodeGetParams", "cuGraphChildGraphNodeGetGraph", "cuDeviceGetName"},
    "another_context": {"cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"},
    "first_fill": {"cuLibraryLoadData", "cuLibraryGetKernel"},
    "strays": {"cuGraphKernelNodeSetAttribute", "cuGraphNodeSetEnabled"},
    "late_repair": {"cuThreadExchangeStreamCaptureMode", "cuGraphInstantiateWithFlags", "cuFuncGetModule"},
    "held_back_strays": {"cuStreamIsCapturing", "cuGraphAddDependencies_v2"},
    "eager_work": {"cuEventCreate", "cuEventRecord", "cuStreamWaitEvent"},
    "verify": {"cuMemAlloc_v2", "cuGraphInstantiateWithFlags", "cuGraphLaunch", "cuMemcpyAsync"},
}


@pytest.mark.skipif(not VARIANT.is_ordinary, reason="this build has no libinlane_failing.so")
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("path", PATHS)
def test_so_it_does_on_the_other_paths(driver, path, tmp_path):
    variables = {
        **{
            name: {"INLANE_PASSES": "+join-adjacent"}
            for name in ("event_nodes", "empty_nodes", "another_context")
        },
        "unmovable_nodes": {"INLANE_OUT": tmp_path},
        "first_fill": {"INLANE_PASSES": "+memset-kernel"},
        "eager_work": {"INLANE_PASSES": "+eager-scratch"},
    }.get(path, {})
    command = [sys.executable, TESTS / "stress" / "programs" / "failing_paths.py", path]
    result = run(command, driver=driver, preload=[BUILT / "libinlane_failing.so"], **variables)
    print(result.stdout)
    assert json.loads(result.stdout).keys() >= PATHS[path]
