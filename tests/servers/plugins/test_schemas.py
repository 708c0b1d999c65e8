"""A custom operator's schema tells what its kernels read and write."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.cases import run_case
from support.processes import ROOT, TESTS
from support.released import unpacked

pytestmark = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch; `./dev torch` installs it")


def case(name, *folders, variables=None, **options):
    path = os.pathsep.join(map(str, [TESTS, *folders, os.environ.get("PYTHONPATH", "")]))
    variables = {"PYTHONPATH": path} | (variables or {})
    return run_case(Path(__file__).with_name("schemas.py"), name, "standin", variables=variables, **options)


def nodes_in(recording):
    """Such as "into: write 64, read, ?" for an operator, an extent, none, and an unknown use."""

    def use_of(access):
        assert (access["direction"], access.get("bytes")) == ("unknown", None), "repairs go by these"
        assert access.get("evidence") == ("schema" if "use" in access else None)
        return f"{access['use']} {access['extent']}" if "extent" in access else access.get("use", "?")

    return [
        f"{node.get('operator', '').removeprefix('schemas::')}: {', '.join(map(use_of, node['accesses']))}"
        for node in recording["before"]["nodes"]
    ]


def test_each_form_of_call_and_tensor():
    assert {one["source"]["label"]: nodes_in(one) for one in case("forms").recordings} == {
        "packet": ["into: write 64, read 64, ?"],
        "overload by keywords": ["into: write 64, read 64, ?"],
        "list": ["listed: write 64, read 64, read 64"],
        "result": ["fresh: write 64, read 64, ?"],
        "results": ["pair: write 64, read 64, ?"],
        "returned argument": ["same: ?, read 64, ?"],
        "returned as Any": ["anything: write 64, read 64, ?"],
        "in place": ["into: write 64, write 64, ?"],
        "view of the output": ["into: write 64, ?, ?"],
        "all marked": ["unknown: ?, ?, ?"],
        "transposed, and with gaps": ["into: write 64, read, ?"],
        "named overload": ["two: write 64, read 64, ?"],
        "chosen overload": [": ?, ?, ?"],
        "raises": [": ?, ?, ?"],
        "two kernels": ["twice: ?, read, ?"] * 2,
        "nested": ["outer: ?, read 64, ?", "into: write 64, read 64, ?"],
        "after the call": [": ?, ?, ?"],
    }


def test_overlapping_slices_race_and_adjacent_ones_do_not():
    [finding] = case("slices", end=9).findings
    assert (finding["id"], finding["nodes"], finding["certain"]) == ("unordered-access", [0, 1], False)
    assert "closed (node 0, schemas::into) may write the" in finding["lines"][0]
    assert finding["lines"][0].endswith("as its operator's schema says.")
    assert finding["lines"][2].startswith("This assumes that node 1 uses the whole tensor")
    assert case("slices", end=8).findings == []


def test_a_schema_outranks_a_pointer_without_const():
    assert case("readers_without_const").findings == []


def test_a_proof_restores_a_tensor_whose_write_the_schema_does_not_mark():
    proving = case("unmarked_write", variables={"INLANE_PROVE": "unordered-access:*"})
    assert "is proven" in proving.log
    assert proving.value == case("unmarked_write", preload=False, record=False).value


def test_a_program_sees_no_call_of_inlanes_and_gets_pytorch_back():
    followed = case("what_a_program_sees")
    assert nodes_in(followed.recordings[0]) == ["into: write 64, read 64, ?"]
    asked, is_as_before = followed.value
    assert is_as_before
    assert asked == case("what_a_program_sees", preload=False, record=False).value[0]


def test_a_trace_and_a_lazy_clone_are_as_without_inlane():
    assert case("traced_and_lazy").value == case("traced_and_lazy", preload=False, record=False).value


def test_blocks_may_end_in_any_order():
    assert nodes_in(case("overlapping_blocks").recordings[0]) == ["into: write 64, read 64, ?"]


def test_the_servers_operators_are_followed_and_still_pass_the_dispatcher_by():
    outcome = case("shortcuts", unpacked(ROOT / "build" / "servers"))
    names = "sglang::eager", "sglang::lazy", "into"
    assert nodes_in(outcome.recordings[0]) == [f"{name}: write 64, read 64, ?" for name in names]
    assert outcome.value == [[True] * 3] * 2
