"""The uses that inlane records, against what real kernels write."""

from importlib.util import find_spec

import pytest

from support.cases import run_case
from support.processes import TESTS, needs_gpu

pytestmark = [
    needs_gpu,
    pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs torch and triton"),
]


@pytest.fixture(scope="module", params=["cublas", "cublaslt"])
def outcome(request):
    variables = {"TORCH_BLAS_PREFER_CUBLASLT": int(request.param == "cublaslt")}
    return run_case(TESTS / "gpu" / "programs" / "directions.py", "single_nodes", "real", variables=variables)


def test_every_product_has_a_known_input_and_output(outcome):
    accesses = [one for node in outcome.recordings[-1]["before"]["nodes"] for one in node.get("accesses", [])]
    known = {(one["address"], one["use"]) for one in accesses if one.get("evidence") == "cublas"}
    for kind, use in [("inputs", "read"), ("outputs", "write")]:
        missed = [i for i, address in enumerate(outcome.value[kind]) if (address, use) not in known]
        assert missed == [], f"the {kind} of these products"
    assert outcome.findings == []


def test_the_uses_agree_with_what_single_nodes_write(outcome):
    print("pointers compared:", outcome.value["compared"])
    assert set(outcome.value["compared"]) >= {
        "ptx read",
        "ptx write",
        "cublas read",
        "cublas write",
        "schema read",
    }
    assert outcome.value["wrong"] == []
    assert outcome.value["same"]
