"""The decode step of `inlane demo`, and its recordings."""

import gzip
import json
import re
from importlib.resources import files

import pytest

import inlane
from support.processes import INLANE, run

EARLY, LATE = (files("inlane._demo") / f"decode_{order}.json.gz" for order in ("early", "late"))
LAYERS = 43


def test_the_demo_repairs_the_decode_step_and_beats_the_hand_fix():
    output = run([*INLANE, "demo"], STANDIN_DEVICES=0).stdout
    step = output[output.index("A decode step of DeepSeek-V4") :]
    rows = {
        name: list(map(int, row)) for name, *row in re.findall(r"^(.*?) +(\d+) +(\d+) +(\d+)$", step, re.M)
    }
    captured, by_hand, after = rows["lanes (predicted)"]
    assert rows["width (most nodes at once)"][2] <= after <= by_hand < captured
    assert rows["launches that the graph lacks"] == [LAYERS, 0, 0]
    assert rows["nodes"][0] + LAYERS == rows["nodes"][1] == rows["nodes"][2]
    assert "the step is not replayed" in step
    assert re.search(r"stray-work \(certain, repaired\).*int8_expand_kernel.*decode\.py:\d+", step, re.S)


def test_the_repaired_step_orders_its_work_as_the_hand_fix_does():
    found = inlane.diff(inlane.load(EARLY).optimize(), inlane.load(LATE)).to_dict()
    assert (found["added"], found["removed"], found["same_ordering"]) == (0, 0, True)


@pytest.mark.parametrize("file", [EARLY, LATE], ids=["early", "late"])
def test_a_recording_holds_no_result_and_no_path_of_its_machine(file):
    text = gzip.decompress(file.read_bytes()).decode()
    recording = json.loads(text)
    assert (recording["after"], recording["findings"]) == (None, [])
    paths = set(re.findall(r'"([^"]*/[^"]*)"', text))
    assert paths and all(re.fullmatch(r"dsv4/\w+\.py", path) for path in paths)
