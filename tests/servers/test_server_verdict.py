"""What makes the server command fail, and what its table says."""

import math

import pytest

from servers.layers import check_layers
from servers.report import report, row
from servers.results import Answer, DecodeGraph, LayerCheck, Recordings, Result, find
from servers.setups import CONTROL, INLANE, PLAIN, PROFILE, RECORD, WITHOUT_INLANE, Setup, fitting, select
from servers.verdict import problems, slowdowns

MOE = Setup("moe", "model")
SCRATCH = Setup("scratch", "model", (PLAIN,), is_timed=False)
STRAY = Setup("stray", "model", (PLAIN, INLANE), is_timed=False, corrected="scratch")
RIGHT = [Answer([1, 2], [-0.5, -0.25]), Answer([3, 4], [-1.0, -2.0])]
OTHER_TOKEN = [RIGHT[0], Answer([3, 9], [-1.0, -2.0])]
OTHER_LAST_BIT = [RIGHT[0], Answer([3, 4], [math.nextafter(-1.0, 0), -2.0])]


def measured(setup, mode):
    result = Result(setup, mode, answers=RIGHT, memory_mib=3000, traced_lanes=25, step_us=[1000, 1000, 5000])
    result.capture_s, result.in_captures_s = 10, 4
    if setup.is_timed:
        result.tokens_per_s = {"bursts": [150], "batch 1": [200, 10, 200], "batch 16": [3000]}
    if mode not in WITHOUT_INLANE:
        result.graphs_seen, result.graphs_rewritten, result.traced_lanes, result.memory_mib = 90, 2, 2, 2912
    if mode == RECORD:
        result.decode_graphs = [DecodeGraph("decode bs=16", 49, 3, 3), DecodeGraph("decode bs=1", 25, 2, 2)]
        result.recordings, result.layers = Recordings(29_000_000, 90, 90, 1000, 950), LayerCheck(100, 90, 0)
    return result


@pytest.fixture
def results():
    """A run in which all went well."""
    found = [measured(setup, mode) for setup in (MOE, SCRATCH, STRAY) for mode in setup.modes]
    find(found, "stray", PLAIN).answers = OTHER_TOKEN
    return found


def test_a_good_run_passes(results):
    assert problems(results) == slowdowns(results) == []
    assert report("title", results).splitlines()[-1].startswith("PASSED")


@pytest.mark.parametrize(
    ("setup", "mode", "changes", "message"),
    [
        ("moe", INLANE, {"answers": OTHER_TOKEN}, "1 of 2 differ; in answer 2, token 2 is 9, not 4"),
        ("moe", INLANE, {"answers": OTHER_LAST_BIT}, "in answer 2, log-probability 1 is -0.99"),
        ("moe", RECORD, {"answers": RIGHT[:1]}, "there are 1 answers, not 2"),
        ("moe", CONTROL, {"answers": OTHER_TOKEN}, "even without inlane"),
        ("stray", INLANE, {"answers": OTHER_TOKEN}, "not those of scratch plain"),
        ("stray", PLAIN, {"answers": RIGHT}, "the planted fault does not show"),
        ("moe", INLANE, {"traced_lanes": 3}, "3 traced lanes, for a width of 2"),
        ("moe", INLANE, {"graphs_seen": None}, "no summary line"),
        (
            "moe",
            RECORD,
            {
                "decode_graphs": [
                    DecodeGraph("decode bs=8", 25, 25, 2, "why"),
                    DecodeGraph("decode bs=1", 9, 2, 2),
                ]
            },
            '"decode bs=8" has 25 predicted lanes for a width of 2 (why)',
        ),
        ("moe", RECORD, {"decode_graphs": [DecodeGraph("decode bs=16", 9, 2, 2)]}, "labelled bs=1"),
        ("moe", RECORD, {"recordings": Recordings(1, 90, 89, 10, 10)}, "1 of its 90 graphs have no label"),
        ("moe", RECORD, {"recordings": Recordings(1, 9, 9, 1000, 949)}, "only 949 of its 1000 kernels"),
        ("moe", RECORD, {"recordings": Recordings(31_000_000, 9, 9, 10, 10)}, "take 31 MB"),
        ("moe", RECORD, {"layers": LayerCheck(100, 90, 2, "layers.3")}, "2 kernels a wrong layer"),
        ("moe", RECORD, {"layers": LayerCheck(100, 0, 0)}, "no kernel its layer"),
        ("moe", PLAIN, {"error": "start: it exited", "answers": []}, "it failed (start: it exited)"),
    ],
)
def test_each_fault_is_one_problem(results, setup, mode, changes, message):
    vars(find(results, setup, mode)).update(changes)
    [problem] = problems(results)
    assert problem.startswith(f"{setup} {mode}: ")
    assert message in problem
    assert "PASSED" not in report("title", results)


def test_a_profiled_server_must_have_timed_a_step(results):
    profiled = measured(MOE, PROFILE)
    assert problems([*results, profiled]) == ["moe --profile: it timed no step."]
    profiled.windows = ['timed 12 launches of "decode bs=1"']
    assert problems([*results, profiled]) == []


def test_a_row_is_compared_with_the_plain_server(results):
    result = find(results, "moe", INLANE)
    result.tokens_per_s["batch 1"] = [218]
    result.in_captures_s = 5
    assert row(result, results) == {
        "Setup": "moe",
        "Mode": "inlane",
        "Answers": "same",
        "Graphs rewritten": "2 of 90",
        "Lanes": "2",
        "Width": "2",
        "Decode graphs at width": "-",
        "Memory (MiB)": "2912 (-88)",
        "Capture (s)": "10.0 (1.00x)",
        "In captures (s)": "5.0 (1.25x)",
        "Step (us)": "1000 (1.000x)",
        "Tokens/s, bursts": "150 (1.000x)",
        "Tokens/s, batch 1": "218 (1.090x)",
        "Tokens/s, batch 16": "3000 (1.000x)",
    }


def test_only_a_loss_against_both_plain_servers_is_noted(results):
    find(results, "moe", INLANE).tokens_per_s["batch 1"] = [180]
    [note] = slowdowns(results)
    assert "10.0% slower" in note
    assert problems(results) == []
    find(results, "moe", CONTROL).tokens_per_s["batch 1"] = [181]
    assert slowdowns(results) == []


def test_a_faulty_setup_brings_its_corrected_one():
    assert select([MOE, SCRATCH, STRAY], ["stray"]) == [SCRATCH, STRAY]


def test_the_costs_of_recording_are_noted(results):
    recorded = find(results, "moe", RECORD)
    recorded.capture_s, recorded.tokens_per_s["bursts"] = 13.5, [120]
    capture, bursts = slowdowns(results)
    assert "1.35 times as long" in capture
    assert "by tokens/s in bursts, it is 20.0% slower" in bursts


def test_a_setup_needs_no_plain_server():
    alone = [measured(Setup("marked", "model", (RECORD,), is_timed=False), RECORD)]
    assert "| 90 of 100 (90.0%)" in report("title", alone)
    assert problems(alone) == []


def test_setups_that_do_not_fit_are_left_out():
    assert fitting([MOE, SCRATCH, STRAY], 35) == [MOE, SCRATCH, STRAY]
    assert fitting([MOE, SCRATCH, STRAY], 19) == [SCRATCH, STRAY]


def two_passes(*labels):
    """Of two layers, each with a mark and one labelled kernel."""
    work = [one for label in labels for one in (("spin_kernel(long)", ""), ("gemm", label))]
    return [{"name": "cudaGraphLaunch", "args": {"correlation": 1}}] + [
        {"cat": "kernel", "name": name, "ts": ts, "args": {"correlation": 1, "inlane label": label}}
        for ts, (name, label) in reversed(list(enumerate(work)))
    ]


def test_layers_are_checked_by_counting_marks():
    events = two_passes("model.layers.0.mlp", "model.layers.1", "", "model.layers.0.mlp")
    assert check_layers(events, 2) == LayerCheck(8, 2, 1, "model.layers.0.mlp after 4 marks")
    with pytest.raises(RuntimeError, match="4 marks, which are not whole passes of 3 layers"):
        check_layers(events, 3)
