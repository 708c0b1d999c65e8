"""The Python interface."""

import doctest
import sys
from functools import partial

import pytest

import inlane
from inlane import _builder
from support.cases import run_case
from support.cli import CAPTURES, EARLY, EARLY_TRACE
from support.models import decode_step
from support.processes import DRIVERS, INLANE, TESTS, run

case = partial(run_case, TESTS / "bindings" / "programs" / "live.py")


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("passes", ["", "join-adjacent"])
def test_one_call_optimises_a_graph_in_place(driver, preload, passes):
    assert case("in_place", driver, preload=preload, passes=passes).value == [13, 3, 3, bool(passes), 0, 0]


@pytest.mark.parametrize("driver", DRIVERS)
def test_labels_reach_the_recording_and_say_if_they_cannot(driver):
    outcome = case("labels", driver)
    assert outcome.value == [["decode", "layer 3", "layer 3 / mlp", ""], []]
    assert outcome.recordings[0]["before"]["nodes"][1]["label"] == "layer 3 / mlp"
    names, warned = case("labels", driver, preload=False).value
    assert names == [""] * 4
    assert "inlane.label does nothing here: libinlane.so is not loaded; start the program with" in warned[1]


def test_inspect_optimise_save_and_load(tmp_path):
    graph = decode_step(9)
    assert (graph.lanes, graph.width, len(graph.nodes)) == (19, 2, 72)
    assert list(map(str, graph.beside(1))) == ["attention (node 2, layers.0)"]
    graph.optimize().save(tmp_path / "graph.json")
    loaded = inlane.load(tmp_path / "graph.json")
    assert (loaded.outcome, loaded.lanes, loaded.captured.lanes, graph.lanes) == ("rewritten", 2, 19, 19)
    assert loaded.captured.nodes == graph.nodes
    with pytest.raises(inlane.InputError, match="holds 5 graphs"):
        inlane.load(CAPTURES)
    assert any(map(inlane.load(EARLY_TRACE).beside, range(121)))


def test_the_builder_checks_its_graph():
    assert doctest.testmod(_builder) == (0, 6)
    builder = inlane.GraphBuilder()
    builder.add("shared_expert", stream=1, writes="workspace")
    builder.add("routed_expert", writes=["workspace"])
    [finding] = builder.build().check()
    assert (finding.id, finding.nodes) == ("unordered-access", (0, 1))
    assert builder.build().check("unordered-access:shared*") == []
    builder.add("late", after=[9])
    with pytest.raises(inlane.InputError, match="parent 9, which does not exist"):
        builder.build()


def test_the_assertion_names_lanes_and_findings():
    with pytest.raises(AssertionError, match=r"(?s)lane-explosion.*21 lanes \(predicted\), not at most 3"):
        inlane.assert_graph(EARLY, max_lanes=3)
    inlane.assert_graph(inlane.load(EARLY).optimize(), max_lanes=2, allow=["lane-explosion"])


def test_importing_it_loads_no_heavy_library():
    code = "import sys, inlane.servers; print({'rich', 'jinja2', 'click', 'torch'} & set(sys.modules))"
    assert run([sys.executable, "-c", code]).stdout == "set()\n"


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_doctor_captures_live(driver):
    assert "lanes 130 -> 3 (counted)" in run([*INLANE, "doctor"], driver=driver).stdout


@pytest.mark.parametrize(
    ("variables", "problem"),
    [
        ({"STANDIN_VERSION": 12020}, "inlane needs 12.4 or later"),
        ({"LD_PRELOAD": "/absent/libother.so"}, "/absent/libother.so does not exist"),
        ({"INLANE_PASSES": "join"}, 'there is no pass "join"'),
    ],
)
def test_the_doctor_names_a_problem(variables, problem):
    lines = run([*INLANE, "doctor"], status=1, **variables).stdout.splitlines()
    assert any(line.startswith("PROBLEM") and problem in line for line in lines)


def test_without_a_gpu_the_doctor_only_notes_it():
    assert "skipped, since no GPU" in run([*INLANE, "doctor"], STANDIN_DEVICES=0).stdout
