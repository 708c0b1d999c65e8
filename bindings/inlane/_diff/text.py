"""A diff for the terminal, and in Markdown for a pull request."""

import re
from collections.abc import Iterator

from inlane._diff.model import Comparison, Difference, GraphDiff
from inlane._text import counted, printable

_MOST_ROWS = 40
_MOST_GROUPS = 20
_SIGNS = {"added": "+", "removed": "-", "changed": "~", "order lost": "!", "order gained": "!", "moved": ">"}


def totals_of(found: Comparison | GraphDiff) -> str:
    ordering = {True: "same ordering", False: "ordering changed", None: "ordering unknown"}[
        found.same_ordering
    ]
    counts = f"{found.added} added, {found.removed} removed, {found.changed} changed, {found.moved} moved"
    return f"{counts}; {ordering}"


def _lanes_of(pair: GraphDiff) -> str:
    if not (pair.a and pair.b):
        side = "first" if pair.a else "second"
        return f"only in the {side}, with {counted(pair.added + pair.removed, 'node')}"
    sources = " -> ".join(dict.fromkeys(graph.lanes_source for graph in pair.graphs))
    return f"lanes {pair.a.lanes} -> {pair.b.lanes} ({sources})"


def _groups(found: Comparison) -> Iterator[tuple[GraphDiff, str]]:
    """Graphs that differ in the same way, such as one for each batch size, are shown once."""
    groups: dict[object, list[GraphDiff]] = {}
    for pair in filter(None, found.pairs):
        edits = tuple((one.kind, one.subject, one.detail, len(one.nodes)) for one in pair.differences)
        groups.setdefault((_lanes_of(pair), edits or pair.name), []).append(pair)
    for first, *others in groups.values():
        yield first, f", and alike in {counted(len(others), 'more graph')}" if others else ""


def _closing(found: Comparison) -> str:
    differing = sum(map(bool, found.pairs))
    if not differing:
        return f"No difference in {counted(len(found.pairs), 'graph')}."
    verb = "differs" if differing == 1 else "differ"
    return f"{differing} of {counted(len(found.pairs), 'graph')} {verb}: {totals_of(found)}."


def _times(one: Difference) -> str:
    return f"{len(one.nodes)} times: " if len(one.nodes) > 1 else ""


def as_text(found: Comparison) -> str:
    lines = []
    for pair, alike in _groups(found):
        lines.append(f"{pair.name}{alike}: {_lanes_of(pair)}")
        lines += [
            f"  {_SIGNS[one.kind]} {one.kind}: {one.subject} {one.detail}".rstrip()
            + f" ({_times(one)}{one.where})"
            for one in pair.differences[:_MOST_ROWS]
        ]
        if len(pair.differences) > _MOST_ROWS:
            lines.append(f"  and {len(pair.differences) - _MOST_ROWS} more; --json lists them all")
    return "\n".join(map(printable, [*lines, _closing(found)]))


def _code(text: str, in_table: bool = True) -> str:
    """A code span, in which no markup counts."""
    text = printable(text)
    if in_table:  # a bar would end the cell, and a backslash before it would undo its escape
        text = text.replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""


def as_markdown(found: Comparison) -> str:
    lines = ["### CUDA graph diff", "", _closing(found)]
    groups = list(_groups(found))
    for pair, alike in groups[:_MOST_GROUPS]:
        lines += ["", f"{_code(pair.name, in_table=False)}{alike}: {_lanes_of(pair)}"]
        if pair.differences:
            lines += ["", "| Difference | Kernel | How | Times | Where |", "|---|---|---|--:|---|"]
        lines += [
            f"| {one.kind} | {_code(one.subject)} | {_code(one.detail)} "
            f"| {len(one.nodes)} | {_code(one.where)} |"
            for one in pair.differences[:_MOST_ROWS]
        ]
        if len(pair.differences) > _MOST_ROWS:
            lines += ["", f"And {len(pair.differences) - _MOST_ROWS} more."]
    if len(groups) > _MOST_GROUPS:
        lines += ["", f"And {len(groups) - _MOST_GROUPS} more kinds of graph."]
    return "\n".join(lines) + "\n"
