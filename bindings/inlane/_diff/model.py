"""What differs between graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from inlane import _core
from inlane._graph import Graph, Node

KINDS = ("added", "removed", "changed", "order lost", "order gained", "moved")
_COUNTS = ("added", "removed", "changed", "moved")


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


class Comparison:
    """Pairs of graphs. The counts are of nodes, over all pairs. It is true if anything differs."""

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
