"""SGLang's released capture code, on the real driver."""

import os
from importlib.util import find_spec

import pytest

from support.cases import run_case
from support.processes import ROOT, TESTS, needs_gpu
from support.released import unpacked

pytestmark = needs_gpu


@pytest.mark.parametrize("saver", [False, True])
def test_sglang_captures_and_updates_graphs_under_the_plugin(saver):
    if missing := [
        name for name in ("torch", "msgspec", "meteorjson", "zmq", "pybase64") if not find_spec(name)
    ]:
        pytest.skip(f"needs {', '.join(missing)}")
    path = os.pathsep.join(
        map(str, [TESTS, unpacked(ROOT / "build" / "servers"), os.environ.get("PYTHONPATH", "")])
    )
    variables = {
        "PYTHONPATH": path,
        "INLANE_ENABLE": 1,
        "INLANE_STRICT": 1,
        "SGLANG_MEMORY_SAVER_CUDA_GRAPH": int(saver),
    }
    outcome = run_case(
        TESTS / "gpu" / "programs" / "servers.py",
        "serve",
        "real",
        preload=False,
        variables=variables,
        saver=saver,
    )
    assert outcome.value == [True] * 10
    found = [(recording["source"]["label"], recording["outcome"]) for recording in outcome.recordings]
    assert found == [(label, "rewritten") for label in ("decode bs=8", "decode bs=4", "decode bs=2", "")]
    assert outcome.recordings[0]["before"]["nodes"][0]["label"] == "0.statistics"
    assert {finding["id"] for finding in outcome.findings} == {"lane-explosion"}
