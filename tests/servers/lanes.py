"""Reads what a server left behind about its graphs: the summary line, a trace and recordings."""

import gzip
import json
import re

from servers.results import DecodeGraph

SUMMARY_LINE = re.compile(r"inlane: (\d+) graphs? seen, (\d+) rewritten")


def read_summary(log):
    """The numbers of graphs that inlane saw and rewrote in the worker, or None twice."""
    totals = [(int(seen), int(rewritten)) for seen, rewritten in SUMMARY_LINE.findall(log)]
    return max(totals, default=(None, None))


def read_findings(log):
    """The keys of the findings, and those that --prove has proven."""
    keys = sorted(set(re.findall(r"^  key: (\S+)", log, re.M)))
    return keys, re.findall(r"inlane: (\S+) is proven", log)


def read_tuning(log):
    return re.findall(r"inlane: (--tune .*)", log)


def read_windows(log):
    return re.findall(r"inlane: (timed \d+ launch.*?); see", log)


def show(inlane, path):
    """The graphs of a file or folder. `inlane` runs that command and returns its output."""
    return json.loads(inlane("show", path, "--json"))["graphs"]


def find_trace(folder):
    # vLLM's front end writes a trace too, which has no GPU work.
    traces = folder.rglob("*.trace.json.gz")
    if files := [file for file in traces if b"GraphLaunch" in gzip.decompress(file.read_bytes())]:
        return files[0]
    raise RuntimeError("the profiler left no trace of a graph launch")


def read_trace(inlane, file):
    """The lanes of the traced decode steps, and how many microseconds each took."""
    launches = show(inlane, file)
    # A decode step is one graph of the whole model. Prefill comes in pieces of about a layer.
    most_nodes = max(launch["nodes"] for launch in launches)
    steps = [launch for launch in launches if launch["nodes"] == most_nodes]
    return max(step["lanes"] for step in steps), [step["span_us"] for step in steps]


def read_decode_graphs(inlane, folder):
    graphs = [graph for graph in show(inlane, folder) if (graph["label"] or "").startswith("decode ")]
    if not graphs:
        raise RuntimeError("no recording is labelled as a decode graph")
    return [
        DecodeGraph(
            label=graph["label"],
            lanes_before=graph.get("lanes_before", graph["lanes"]),
            lanes=graph["lanes"],
            width=graph["width"],
            reason=graph["reason"],
        )
        for graph in graphs
    ]
