"""Reads what a server left behind about its graphs: the summary line, a trace and recordings."""

import gzip
import json
import re
import tempfile
from pathlib import Path

from servers.results import DecodeGraph

SUMMARY_LINE = re.compile(r"inlane: (\d+) graphs? seen, (\d+) rewritten")
DECODE_LABEL = re.compile(rb'"label":\s*"decode ')


def read_summary(log):
    """The numbers of graphs that inlane saw and rewrote in the worker, or None twice."""
    totals = [(int(seen), int(rewritten)) for seen, rewritten in SUMMARY_LINE.findall(log)]
    return max(totals, default=(None, None))


def show(inlane, files):
    """The graphs of these files. `inlane` runs that command and returns its output."""
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            Path(folder, file.name).symlink_to(file)
        return json.loads(inlane("show", folder, "--json"))["graphs"]


def read_trace(inlane, folder):
    """The lanes of the traced decode steps, and how many microseconds each took."""
    # vLLM's front end writes a trace too, which has no GPU work.
    traces = folder.rglob("*.trace.json.gz")
    files = [file for file in traces if b"GraphLaunch" in gzip.decompress(file.read_bytes())]
    launches = show(inlane, files) if files else []
    if not launches:
        raise RuntimeError("the profiler left no trace of a graph launch")
    # A decode step is one graph of the whole model. Prefill comes in pieces of about a layer.
    most_nodes = max(launch["nodes"] for launch in launches)
    steps = [launch for launch in launches if launch["nodes"] == most_nodes]
    return max(step["lanes"] for step in steps), [step["span_us"] for step in steps]


def read_decode_graphs(inlane, folder):
    # Searching is far quicker than parsing the thousands of prefill pieces.
    files = [file for file in folder.glob("[!.]*.json") if DECODE_LABEL.search(file.read_bytes())]
    if not files:
        raise RuntimeError("no recording is labelled as a decode graph")
    return [
        DecodeGraph(
            label=graph["label"],
            lanes_before=graph.get("lanes_before", graph["lanes"]),
            lanes=graph["lanes"],
            width=graph["width"],
            reason=graph["reason"],
        )
        for graph in show(inlane, files)
    ]
