"""Under the checks, a cuBLAS call tells what its kernels read and write."""

import os
from functools import partial
from pathlib import Path

import pytest

from support.cases import run_case
from support.processes import TESTS, VARIANT

case = partial(run_case, TESTS / "plugin" / "programs" / "products.py", driver="standin")
TOOLKIT = os.environ.get("CUDA_HOME", "/usr/local/cuda")
needs_toolkit = pytest.mark.skipif(
    not (VARIANT.is_ordinary and Path(TOOLKIT, "lib64", "libcublasLt.so").exists()),
    reason="needs the CUDA toolkit's cuBLASLt",
)
any_descriptors = pytest.mark.parametrize("toolkit", [None, pytest.param(TOOLKIT, marks=needs_toolkit)])
UNKNOWN = [None] * 3


def uses_in(recording):
    """Such as "read 64" with an extent, and "write" with none."""

    def use_of(access):
        assert (access["direction"], access.get("bytes")) == ("unknown", None), "repairs go by these"
        if access.get("evidence") == "cublas-workspace":
            return "workspace"
        assert access.get("evidence") == ("cublas" if "use" in access else None)
        return f"{access['use']} {access['extent']}" if "extent" in access else access.get("use")

    return [list(map(use_of, node["accesses"])) for node in recording["before"]["nodes"]]


def uses(name, **options):
    return uses_in(case(name, **options).recordings[0])


SIZES = {"S": 4, "D": 8, "C": 8, "Z": 16}
FORMS = {  # the bytes of C, A and B
    **{f"cublas{kind}gemm_v2": (6 * size, 10 * size, 15 * size) for kind, size in SIZES.items()},
    **{f"cublas{kind}gemv_v2": (2 * size, 6 * size, 3 * size) for kind, size in SIZES.items()},
    **{
        f"cublas{kind}gemmStridedBatched": (42 * size, 70 * size, 105 * size)
        for kind, size in (SIZES | {"H": 2}).items()
    },
    "cublasHgemm": (12, 20, 30),
    "cublasSgemmEx": (24, 20, 30),
    "cublasGemmEx": (24, 20, 30),
    "cublasGemmStridedBatchedEx": (168, 140, 210),
}


@pytest.mark.parametrize("function", FORMS)
def test_each_product(function):
    c, a, b = FORMS[function]
    assert uses("one_product", function=function) == [[f"write {c}", f"read {a}", f"read {b}"]]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("cublasGemmStridedBatchedEx", ["write 168", "read 140", "read 210"]),
        ("cublasSgemv_v2", ["write 12", "read 24", "read 8"]),
    ],
)
def test_transposed_matrices_have_extents_and_padded_ones_do_not(function, expected):
    assert uses("one_product", function=function, transposed=True) == [expected]
    assert uses("one_product", function=function, gap=1) == [["write", "read", "read"]]


@any_descriptors
@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({}, "read 48"),
        ({"LD": 6}, "read"),
        ({"LD": 6, "ORDER": 1}, "read 48"),
        ({"ORDER": 2}, "read"),
        ({"TYPE": 28}, "read 24"),
        ({"TYPE": 33}, "read"),
        ({"PLANE_OFFSET": 1024}, "read"),
        ({"BATCH_COUNT": 3}, "read 48"),
        ({"BATCH_COUNT": 3, "STRIDED_BATCH_OFFSET": 24}, "read 144"),
        ({"BATCH_COUNT": 3, "STRIDED_BATCH_OFFSET": 4, "LD": 12}, "read 144"),
        ({"BATCH_COUNT": 3, "STRIDED_BATCH_OFFSET": 32}, "read"),
        ({"COLS": 1 << 20}, "read"),
        ({"BATCH_MODE": 1}, None),
    ],
    ids=str,
)
def test_an_lt_layout_gives_an_extent_only_if_it_is_one_range(layout, expected, toolkit):
    found = uses("lt_product", layout=layout, matmul={}, pointers=[], toolkit=toolkit)
    assert found == [["write 48", expected, "read"]]


@any_descriptors
def test_a_triangle_has_no_extent(toolkit):
    found = uses("lt_product", layout={}, matmul={"FILL_MODE": 1}, pointers=[], toolkit=toolkit)
    assert found == [["write", "read", "read"]]


@any_descriptors
@pytest.mark.parametrize(
    ("epilogue", "bias", "aux"),
    [
        (1, None, None),
        (4, "read", None),
        (164, "read", "write"),
        (208, "write", "read"),
        (256, "write", None),
    ],
    ids=["DEFAULT", "BIAS", "GELU_AUX_BIAS", "DGELU_BGRAD", "BGRADA"],
)
def test_the_pointers_in_an_lt_description(epilogue, bias, aux, toolkit):
    expected = {"BIAS_POINTER": bias, "EPILOGUE_AUX_POINTER": aux}
    expected |= {f"{name}_SCALE_POINTER": "read" for name in ("A", "B", "C", "D", "EPILOGUE_AUX")}
    expected |= {f"{name}_POINTER": "write" for name in ("AMAX_D", "EPILOGUE_AUX_AMAX", "D_OUT_SCALE")}
    found = uses(
        "lt_product", layout={}, matmul={"EPILOGUE": epilogue}, pointers=[*expected], toolkit=toolkit
    )
    assert found[1:] == [[use, "workspace", None] for use in expected.values()]


@pytest.mark.parametrize(
    ("fault", "twin", "verb"),
    [
        ({"target": "weights", "offset": 0}, {"target": "reader", "offset": 0}, "reads"),
        ({"target": "weights", "offset": 60}, {"target": "weights", "offset": 64}, "reads"),
        ({"target": "output", "offset": 16}, {"target": "output", "offset": 16, "ldc": 8}, "writes"),
    ],
    ids=["weights", "the end of the weights", "between the columns of the output"],
)
def test_a_race_with_a_product(fault, twin, verb):
    [finding] = case("beside_a_product", **fault).findings
    assert (finding["id"], finding["nodes"], finding["certain"]) == ("unordered-access", [0, 1], False)
    assert f"closed (node 0) {verb} the" in finding["lines"][0]
    assert finding["lines"][0].endswith("as its cuBLAS call shows.")
    assert case("beside_a_product", **twin).findings == []


def test_only_the_last_kernel_of_a_split_product_writes_its_output():
    outcome = case("two_split_products")
    expected = [["workspace", "read 64", None], ["write 64", "workspace", "read 64"]]
    assert (uses_in(outcome.recordings[0]), outcome.findings) == (expected * 2, [])


def test_two_streams_must_not_share_a_workspace():
    [finding] = case("two_split_products", shared=True).findings
    assert "the workspace of its cuBLAS call" in finding["lines"][0]
    assert "give each its own" in finding["fix"]


def test_setting_a_stream_ends_a_workspace():
    assert uses("two_split_products", forgets=True)[0] == [None, "read 64", None]


@pytest.mark.parametrize(("changes_result", "verdict"), [(True, "outputs differ"), (False, "are the same")])
def test_a_workspace_is_no_output_of_a_proof(changes_result, verdict):
    variables = {"INLANE_PROVE": "unordered-access:*"}
    assert verdict in case("racing_input", changes_result=changes_result, variables=variables).log


@pytest.mark.parametrize("why", ["failed", "two streams", "another function", "after the call"])
def test_unknown_stays_unknown(why):
    assert uses("nothing_to_learn", why=why) == [UNKNOWN] * (2 if why == "two streams" else 1)


def test_two_versions_of_the_library_each_get_their_own_calls():
    outcome, known = case("two_versions"), ["write 64", "read 64", "read 64"]
    assert list(map(uses_in, outcome.recordings)) == [[known], [known, UNKNOWN], [known, known]]
    assert outcome.value == case("two_versions", preload=False).value


def test_a_caller_may_be_unloaded_between_captures():
    outcome = case("unloaded_between_captures")
    assert outcome.value is True
    assert uses_in(outcome.recordings[-1]) == [["write 64", "read 64", "read 64"]]


def test_only_the_checks_change_a_slot_and_they_change_nothing_else():
    assert case("what_a_program_sees", record=False).value == [False, False, False]
    assert case("what_a_program_sees").value == [True, False, False]


def test_the_uses_agree_with_what_the_kernels_write():
    compared, wrong = case("real_writes").value
    assert set(compared) == {"ptx read", "ptx write", "cublas read", "cublas write", "cublas-workspace write"}
    assert wrong == []
    _, wrong = case("real_writes", writes_input=True).value
    assert wrong == [[3, "closed", "not written"], [3, "closed", "written"]]
