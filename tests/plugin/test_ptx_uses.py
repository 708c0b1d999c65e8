"""inlane knows what each kernel's PTX does with its pointers, however the program loaded it."""

from functools import partial

import pytest

from support.cases import run_case
from support.processes import DRIVERS, TESTS

pytestmark = pytest.mark.parametrize("driver", DRIVERS)
case = partial(run_case, TESTS / "plugin" / "programs" / "modules.py")
MIX = ["write", "read", "read"]
UNKNOWN = [None] * 3


def uses_in(recording):
    nodes = recording["before"]["nodes"]
    for access in (access for node in nodes for access in node["accesses"]):
        assert access["direction"] == "unknown", (
            "a repair's grounds go by this, so the PTX must not change it"
        )
        assert access.get("evidence") == ("ptx" if "use" in access else None)
    return [[access.get("use") for access in node["accesses"]] for node in nodes]


each_way = pytest.mark.parametrize(
    ("how", "steps", "route"),
    [
        ("cuModuleLoadData", ["cuModuleGetFunction"], "dlsym"),
        ("cuModuleLoadDataEx", ["cuModuleGetFunction"], "export"),
        ("cuModuleLoad", ["cuModuleGetFunction"], "cuda12"),
        ("cuLibraryLoadData", ["cuLibraryGetKernel"], "cuda13"),
        ("cuLibraryLoadData", ["cuLibraryGetModule", "cuModuleGetFunction"], "cuda13"),
        ("cuLibraryLoadFromFile", ["cuLibraryGetKernel", "cuKernelGetFunction"], "dlsym"),
        ("cuModuleLoadData", ["cuModuleEnumerateFunctions"], "cuda12"),
        ("cuLibraryLoadData", ["cuLibraryEnumerateKernels"], "dlsym"),
    ],
)


@each_way
def test_each_way_to_a_kernel(driver, how, steps, route):
    (recording,) = case("from_text", driver, how=how, steps=steps, route=route).recordings
    assert uses_in(recording) == [MIX]


@each_way
@pytest.mark.parametrize("record", [False, True])
def test_the_ptx_stops_the_repair_of_an_update_in_place(driver, how, steps, route, record):
    for in_place in (False, True):
        log = case(
            "two_fills", driver, how=how, steps=steps, route=route, in_place=in_place, record=record
        ).log
        assert ("Added it" in log, "--repair" in log) == (not in_place, in_place)


@each_way
@pytest.mark.parametrize("record", [False, True])
def test_the_ptx_stops_the_repair_of_a_buffer_that_a_node_writes(driver, how, steps, route, record):
    options = {"how": how, "steps": steps, "route": route, "record": record}
    for writes in (False, True):
        log = case("node_before_two_fills", driver, writes=writes, **options).log
        assert ("Added it" in log, "--repair" in log) == (not writes, writes)


@pytest.mark.parametrize("context", ["another", "none"])
@pytest.mark.parametrize("record", [False, True])
def test_a_librarys_kernel_is_looked_up_in_its_streams_context(driver, context, record):
    way = {"how": "cuLibraryLoadData", "steps": ["cuLibraryGetKernel"], "route": "cuda13"}
    for writes in (False, True):
        log = case("node_before_two_fills", driver, writes=writes, context=context, record=record, **way).log
        assert ("Added it" in log, "--repair" in log) == (not writes, writes)


def test_a_librarys_kernel_in_a_node_that_was_added_by_hand(driver):
    assert uses_in(case("node_by_hand", driver).recordings[0]) == [MIX]


@pytest.mark.parametrize(("mib", "uses"), [(3, MIX), (4, UNKNOWN)])
def test_a_very_long_text_is_not_read(driver, mib, uses):
    assert uses_in(case("long_text", driver, padding=mib << 20).recordings[0]) == [uses]


@pytest.mark.parametrize("how", ["cuModuleLoadData", "cuModuleLoad"], ids=["as-triton", "as-inductor"])
def test_tritons_cubins(driver, how):
    expected = {"gather": MIX, "accumulate": ["atomic", "read", "write"], "scatter": UNKNOWN}
    outcome = case("from_cubins", driver, how=how, names=list(expected))
    if not outcome.value:
        pytest.skip("the cubins are for sm_90")
    assert uses_in(outcome.recordings[0]) == list(expected.values())


def test_kernels_that_share_a_name_keep_their_own_uses(driver):
    swapped = ["read", "write", "read"]
    before, after = case("namesakes", driver).recordings
    assert (uses_in(before), uses_in(after)) == ([MIX, swapped], [UNKNOWN, swapped])
