"""Scores the lane model on graphs that were traced on real GPUs. `pytest -s` prints the scores.

tests/data/traced-lanes.jsonl.gz has one graph a line, traced on an H200 with driver 580. `parents[i]` and
`kinds[i]` describe node i, `programmatic` lists [parent, child] edges, and `lanes[i]` is null where traces do
not show the node. The model was fitted to the set "layered", and not to the other two.
"""

import gzip
import json

import pytest

from inlane._core import Recording
from support.processes import SHARED, TESTS, needs_shared

KINDS = {
    "k": {"kind": "kernel"},
    "c": {"kind": "memcpy", "attributes": {"within_device": 1}},
    "h": {"kind": "memcpy"},
    "s": {"kind": "memset", "bytes": 4},
    "e": {"kind": "empty"},
    "f": {"kind": "host"},
    "r": {"kind": "event-record"},
    "w": {"kind": "event-wait"},
}


def read(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def predict(graph):
    def edge(parent, child):
        return (
            {"node": parent, "type": 1, "from_port": 1}
            if [parent, child] in graph.get("programmatic", [])
            else parent
        )

    kinds = graph.get("kinds") or "k" * len(graph["parents"])
    nodes = [
        {"id": i, "parents": [edge(parent, i) for parent in parents], **KINDS[kind]}
        for i, (parents, kind) in enumerate(zip(graph["parents"], kinds, strict=True))
    ]
    file = {
        "format": "inlane-recording",
        "version": 1,
        "source": {},
        "outcome": "unchanged",
        "before": {"nodes": nodes},
    }
    return Recording.from_json(json.dumps(file).encode()).before.overview()


def count_exact(graphs):
    """How many graphs have every traced node on the right lane."""
    exact = 0
    for graph in graphs:
        overview = predict(graph)
        pairs = {pair for pair in zip(graph["lanes"], overview.lane_of, strict=True) if pair[0] is not None}
        exact += len(pairs) == len(dict(pairs)) == len({lane for _, lane in pairs})
        assert graph.get("width", overview.width) == overview.width
    print(f"{exact} of {len(graphs)}")
    return exact


@pytest.mark.parametrize(("name", "least"), [("layered", 183), ("mixed", 800), ("programmatic", 497)])
def test_graphs_of_all_kinds(name, least):
    assert (
        count_exact([g for g in read(TESTS / "data" / "traced-lanes.jsonl.gz") if g["set"] == name]) >= least
    )


@needs_shared
@pytest.mark.parametrize(("name", "least"), [("small", 4096), ("graphs", 1962)])
def test_graphs_of_kernels(name, least):
    assert count_exact(read(SHARED / "lanes" / f"{name}.jsonl.gz")) >= least
