"""Compares two graphs, two runs, or the ranks of one."""

from __future__ import annotations

import html
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from inlane import _core
from inlane._graph import Graph, Node, StrPath, load_all

KINDS = ("added", "removed", "changed", "order lost", "order gained", "moved")
_COUNTS = ("added", "removed", "changed", "moved")

Graphs = Graph | Sequence[Graph] | StrPath


@dataclass(frozen=True)
class Difference:
    """One kind of edit to one kernel, with its repeats in other layers."""

    kind: str  # one of KINDS
    subject: str
    detail: str
    in_a: list[Node] = field(repr=False)
    in_b: list[Node] = field(repr=False)

    @property
    def nodes(self) -> list[Node]:
        return self.in_b or self.in_a

    @property
    def where(self) -> str:
        """The labels or numbers of the first repeats."""
        places = list(dict.fromkeys(node.label or f"node {node.id}" for node in self.nodes))
        return ", ".join(places if len(places) <= 3 else [*places[:2], "...", places[-1]])


class GraphDiff:
    """Two graphs that stand for each other. One may be missing, if only one run has it."""

    def __init__(self, a: Graph | None, b: Graph | None) -> None:
        self.a, self.b = a, b
        self.added = len(b.nodes) if b and not a else 0
        self.removed = len(a.nodes) if a and not b else 0
        self.changed = self.moved = 0
        self.same_ordering: bool | None = None
        self.differences: list[Difference] = []
        self.partners: dict[int, int] = {}  # by index, from a to b
        if a and b:
            found = _core.diff(a._recording, b._recording)
            self.added, self.removed, self.changed, self.moved = (
                found.added,
                found.removed,
                found.changed,
                found.moved,
            )
            self.same_ordering = found.same_ordering
            self.partners = {i: j for i, j in enumerate(found.partners) if j != _core.UNMATCHED}
            self.differences = [
                Difference(
                    KINDS[one.kind],
                    one.subject,
                    one.detail,
                    [a.nodes[i] for i in one.in_a],
                    [b.nodes[i] for i in one.in_b],
                )
                for one in found.differences
            ]

    @property
    def graphs(self) -> list[Graph]:
        return [graph for graph in (self.a, self.b) if graph]

    @property
    def name(self) -> str:
        return " -> ".join(dict.fromkeys(graph.name for graph in self.graphs))

    def __bool__(self) -> bool:
        return bool(self.differences) or len(self.graphs) < 2

    def to_dict(self) -> dict[str, Any]:
        def side(graph: Graph | None) -> dict[str, Any] | None:
            keys = ("name", "label", "rank", "number", "lanes", "lanes_source", "width")
            return (
                {"file": graph.file and str(graph.file), **{key: getattr(graph, key) for key in keys}}
                if graph
                else None
            )

        differences = [
            {
                "kind": one.kind,
                "subject": one.subject,
                "detail": one.detail,
                "count": len(one.nodes),
                "where": one.where,
                "in_a": [node.id for node in one.in_a],
                "in_b": [node.id for node in one.in_b],
            }
            for one in self.differences
        ]
        return {
            "a": side(self.a),
            "b": side(self.b),
            **{key: getattr(self, key) for key in (*_COUNTS, "same_ordering")},
            "differences": differences,
        }


class Diff:
    """The result of `diff`. The counts are of nodes, over all pairs. It is true if anything differs."""

    def __init__(self, pairs: Sequence[GraphDiff], sides: tuple[str, str]) -> None:
        self.pairs, self.sides = list(pairs), sides
        self.added, self.removed, self.changed, self.moved = (
            sum(int(getattr(pair, key)) for pair in pairs) for key in _COUNTS
        )
        known = [pair.same_ordering for pair in pairs if pair.same_ordering is not None]
        self.same_ordering: bool | None = all(known) if known else None
        self.differences = [one for pair in pairs for one in pair.differences]

    def __bool__(self) -> bool:
        return any(self.pairs)

    def to_dict(self) -> dict[str, Any]:
        """What `inlane diff --json` prints."""
        return {
            **{key: getattr(self, key) for key in (*_COUNTS, "same_ordering")},
            "graphs": [pair.to_dict() for pair in self.pairs],
        }

    def to_markdown(self) -> str:
        from inlane._diff_text import as_markdown

        return as_markdown(self)

    def to_dot(self) -> str:
        from inlane._diff_dot import as_dot

        return as_dot(self)

    def to_html(self) -> str:
        """One page that works offline."""
        from inlane._report import as_html

        return as_html(self)

    def __str__(self) -> str:
        from inlane._diff_text import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 52em; border: 0"
        page = html.escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _listed(graphs: Graphs) -> list[Graph]:
    found = (
        load_all(graphs)
        if isinstance(graphs, str | os.PathLike)
        else [graphs]
        if isinstance(graphs, Graph)
        else graphs
    )
    if not found:
        raise _core.InputError(f"{graphs}: there is no graph in it")
    # A trace launches the same graphs again and again.
    distinct: dict[object, Graph] = {}
    for graph in found:
        kernels = graph.origin == "trace" and frozenset(
            Counter((node.symbol, node.grid) for node in graph.nodes).items()
        )
        distinct.setdefault((graph.file, kernels) if kernels else id(graph), graph)
    return list(distinct.values())


def _by_process(graphs: Sequence[Graph]) -> list[list[Graph]]:
    processes = defaultdict(list)
    for graph in graphs:
        processes[graph.rank, graph.pid].append(graph)
    return list(processes.values())


def _paired(a: Sequence[Graph], b: Sequence[Graph]) -> list[GraphDiff]:
    """By rank or order of processes, then by label if both sides have some, then in order."""
    by_rank = (
        all(graph.rank is not None for graph in (*a, *b)) and len({graph.rank for graph in (*a, *b)}) > 1
    )
    by_rank = by_rank and max(len(_by_process(a)), len(_by_process(b))) > 1
    by_label = all(any(graph.label for graph in side) for side in (a, b)) and max(len(a), len(b)) > 1

    def keyed(graphs: Sequence[Graph]) -> dict[object, Graph]:
        result: dict[object, Graph] = {}
        seen: Counter[object] = Counter()
        for number, process in enumerate(_by_process(graphs)):
            for graph in process:
                key = (graph.rank if by_rank else number, graph.label * by_label)
                result[key, seen[key]] = graph
                seen[key] += 1
        return result

    left, right = keyed(a), keyed(b)
    return [GraphDiff(left.get(key), right.get(key)) for key in left | right]


def diff(a: Graphs, b: Graphs | None = None, *, as_captured: bool = False) -> Diff:
    """Compares two graphs or runs: Graphs, lists of them, files or folders.

    Without `b` it compares each graph before and after its passes; on a dump the default passes are run.
    `as_captured` compares the programs' own graphs, not what the driver got.
    """
    if b is None:
        results = [
            graph.optimize() if graph.origin == "dump" and not graph.passes else graph for graph in _listed(a)
        ]
        return Diff([GraphDiff(graph.captured, graph) for graph in results], ("As captured", "With inlane"))
    left, right = ([graph.captured if as_captured else graph for graph in _listed(side)] for side in (a, b))
    return Diff(_paired(left, right), ("Before", "After"))


def diff_ranks(run: Graphs, *, as_captured: bool = False) -> Diff:
    """Compares the first process of a run with each of the others."""
    first, *others = _by_process([graph.captured if as_captured else graph for graph in _listed(run)])
    if not others:
        raise _core.InputError("the run has only one process, so there are no ranks to compare")
    return Diff([pair for other in others for pair in _paired(first, other)], ("First rank", "Other rank"))
