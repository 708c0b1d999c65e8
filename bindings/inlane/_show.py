"""Summaries of recordings, as data and as a table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from inlane._core import Recording

Summary = dict[str, Any]


def findings_of(recording: Recording) -> list[dict[str, Any]]:
    return [json.loads(finding.to_json()) for finding in recording.findings]


def summarise(file: Path, recording: Recording) -> Summary:
    """One entry of `show --json`."""
    source = recording.source
    result = recording.result.overview()
    summary: Summary = {
        "file": str(file),
        "rank": source.rank,
        "pid": source.pid,
        "number": source.number,
        "label": source.label,
        "device": source.device,
        "passes": recording.passes,
        "outcome": recording.outcome,
        "reason": recording.reason or None,
        "nodes": result.nodes,
        "edges": result.edges,
        "capture_streams": result.capture_streams or None,
        "forks": result.forks,
        "joins": result.joins,
        "width": result.width,
        "lanes": result.lanes,
        "lanes_source": "predicted",
        "lane_of": result.lane_of,
        "findings": findings_of(recording),
    }
    if recording.outcome == "rewritten":
        summary["lanes_before"] = recording.before.lanes()
    return summary


def printable(text: str) -> str:
    """Keeps users' text on one line, and from driving the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def console() -> Console:
    """Prints text as it is: no markup, and no wrapping unless there is a terminal to fit."""
    width = None if Console().is_terminal else 10_000
    return Console(markup=False, emoji=False, highlight=False, width=width)


def new_table(left: Sequence[str], right: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right")
    return table


def _name(summary: Summary) -> str:
    process = f"pid {summary['pid']}" if summary["rank"] is None else f"rank {summary['rank']}"
    label = f' "{printable(summary["label"])}"' if summary["label"] else ""
    return f"{process} graph {summary['number']}{label}"


def print_summaries(summaries: Sequence[Summary], other_findings: Sequence[Summary] = ()) -> None:
    counts = ["nodes", "edges", "forks", "width"]
    table = new_table(["graph", "outcome"], [*counts, "lanes (predicted)"])
    for summary in summaries:
        before = f"{summary['lanes_before']} -> " if "lanes_before" in summary else ""
        numbers = (str(summary[key]) for key in counts)
        table.add_row(_name(summary), summary["outcome"], *numbers, f"{before}{summary['lanes']}")
    out = console()
    out.print(table)
    for summary in summaries:
        if summary["reason"]:
            out.print(f"{_name(summary)} was passed through: {printable(summary['reason'])}")
    findings = [*other_findings, *(finding for summary in summaries for finding in summary["findings"])]
    if kinds := sorted({printable(finding["id"]) for finding in findings if not finding["suppressed"]}):
        out.print(f"Findings: {', '.join(kinds)}. `inlane check` lists them.")
