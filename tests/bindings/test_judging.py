"""What `inlane check` makes of closed kernels: first touches, declarations, and what it cannot judge."""

import json
import tarfile

import pytest

from support.cli import as_json, inlane
from support.processes import ROOT

SERVERS = ROOT.parent / "shared/data/servers"
needs_shared = pytest.mark.skipif(not SERVERS.exists(), reason="needs ../shared")


def tensor(generation, argument):
    start = generation << 20
    buffer = {"kind": "tensor", "start": start, "size": 512, "generation": generation, "pooled": True}
    return {"address": start, "direction": "unknown", "trust": "sure", "argument": argument, "buffer": buffer}


def record(folder, size, *, shared_reads, facts=None):
    """Tensor 1 comes from an earlier segment. Two products beside each other make tensors 3 and 4."""
    kernels = [
        ("norm", 0, [], [1, 2]),
        (f"nvjet_{size}x64", 0, [0], [2, 3]),
        (f"nvjet_{size}x8", 1, [0], [shared_reads, 4]),
    ]
    nodes = [
        {
            "id": number,
            "kind": "kernel",
            "name": name,
            "label": f"layers.{size}.{['norm', 'experts', 'shared'][number]}",
            "stream": stream,
            "parents": parents,
            "accesses": [
                tensor(generation, place) | (facts or {}) for place, generation in enumerate(tensors)
            ],
        }
        for number, (name, stream, parents, tensors) in enumerate(kernels)
    ]
    source = {"pid": 7, "number": size, "label": f"decode bs={size}"}
    head = {"format": "inlane-recording", "version": 1, "source": source, "outcome": "unchanged"}
    (folder / f"{size}.json").write_text(json.dumps({**head, "before": {"nodes": nodes}}))


def declaring(folder, **kernel):
    (folder / "settings.txt").write_text(json.dumps({"kernels": [kernel]}))
    return "--settings", folder / "settings.txt"


def test_the_first_to_touch_a_fresh_tensor_writes_it_and_sizes_share_one_key(tmp_path):
    for size in (1, 8):
        record(tmp_path, size, shared_reads=3)
    [finding] = as_json("check", tmp_path, status=1)["findings"]
    assert finding["key"] == "unordered-access:layers.*.experts:layers.*.shared"
    assert (finding["count"], finding["certain"], "make its stream wait" in finding["fix"]) == (
        2,
        False,
        True,
    )


def test_a_schema_that_marks_no_write_settles_a_shared_input_but_not_a_fresh_tensor(tmp_path):
    unmarked = {"use": "read", "evidence": "schema"}
    record(tmp_path, 1, shared_reads=2, facts=unmarked)
    result = as_json("check", tmp_path)
    assert (result["findings"], result["unjudged"]) == ([], [])
    record(tmp_path, 1, shared_reads=3, facts=unmarked)
    [finding] = as_json("check", tmp_path, status=1)["findings"]
    assert "probably writes" in json.dumps(finding)


def test_pairs_with_no_known_direction_are_counted_listed_and_judged_once_declared(tmp_path):
    for size in (1, 8):
        record(tmp_path, size, shared_reads=2)
    said = inlane("check", tmp_path)
    assert ("0 findings" in said, "Not judged: 2 unordered pairs" in said, "nvjet" in said) == (
        True,
        True,
        False,
    )
    assert "nvjet_1x8 (node 2, layers.1.shared) uses it too" in inlane("check", tmp_path, "--unjudged")
    assert as_json("check", tmp_path, *declaring(tmp_path, name="nvjet*", reads=[0]))["unjudged"] == []
    result = as_json("check", tmp_path, *declaring(tmp_path, name="nvjet*x64", writes=[0]), status=1)
    [finding] = result["findings"]
    assert (finding["nodes"], "Give it a copy" in finding["fix"], result["unjudged"]) == ([1, 2], True, [])


@needs_shared
def test_a_join_that_comes_late_in_a_real_graph():
    [race] = as_json("check", SERVERS / "vllm_join_moved_late.json.gz", "--suppress", "lane-*", status=1)[
        "findings"
    ]
    assert race["nodes"] == [108, 117]
    for name in ("vllm_0.26_moe_decode.json.gz", "vllm_0.35_moe_decode.json.gz"):
        assert as_json("check", SERVERS / name, "--suppress", "lane-*")["findings"] == []


@needs_shared
def test_a_real_servers_race_is_one_finding_once_its_writer_is_known(tmp_path):
    with tarfile.open(SERVERS / "sglang_deepseek_run.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert "_moe_sum_reduce_kernel" in inlane("check", tmp_path / "graphs", "--unjudged")
    declared = declaring(tmp_path, name="_moe_sum_reduce_kernel", reads=[0], writes=[3])
    said = inlane("check", tmp_path / "graphs", *declared, status=1)
    assert ("1 finding" in said, "deepseek_v2.py" in said, "Give it a copy" in said) == (True, True, True)
