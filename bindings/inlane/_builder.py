"""Builds a graph by hand, to try a recording order without a GPU."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from inlane._core import Recording
from inlane._graph import Graph


class GraphBuilder:
    """Records work as a stream capture would. Streams are numbers, and the capture begins on stream 0.

    >>> builder = GraphBuilder()
    >>> builder.add("norm")
    0
    >>> builder.wait(1, on=0)
    >>> builder.add("statistics", stream=1), builder.add("attention")
    (1, 2)
    >>> builder.wait(0, on=1)
    >>> builder.build().width
    2
    """

    def __init__(self, label: str = "") -> None:
        self._label = label
        self._nodes: list[dict[str, Any]] = []
        self._waits: list[dict[str, Any]] = []
        self._frontiers: defaultdict[int, list[int]] = defaultdict(list)
        self._buffers: dict[str, int] = {}

    def add(
        self,
        name: str = "",
        *,
        stream: int = 0,
        after: Iterable[int] | None = None,
        kind: str = "kernel",
        grid: int | Sequence[int] = 1,
        block: int | Sequence[int] = 1,
        label: str = "",
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
    ) -> int:
        """Adds a node and returns its id. It follows its stream's work, or else the nodes in `after`.

        `reads` and `writes` name buffers, for the race check.
        """

        def padded(dimensions: int | Sequence[int]) -> list[int]:
            given = [dimensions] if isinstance(dimensions, int) else list(dimensions)
            return given + [1] * (3 - len(given))

        accesses = [
            {
                "address": self._buffers.setdefault(buffer, (len(self._buffers) + 1) << 12),
                "direction": direction,
                "trust": "sure",
                "exact": True,
            }
            for direction, buffers in (("read", reads), ("write", writes))
            for buffer in ([buffers] if isinstance(buffers, str) else buffers)
        ]
        number = len(self._nodes)
        parents = list(self._frontiers[stream] if after is None else after)
        shape = {"grid": padded(grid), "block": padded(block)} if kind == "kernel" else {}
        self._nodes.append(
            {
                "id": number,
                "kind": kind,
                "name": name,
                "label": label,
                "stream": stream,
                "parents": parents,
                "accesses": accesses,
                **shape,
            }
        )
        self._frontiers[stream] = [number]
        return number

    def wait(self, stream: int, *, on: int) -> None:
        """Makes `stream` wait for all that stream `on` has been given: a fork or a join."""
        self._waits.append({"stream": stream, "source": on, "nodes": self._frontiers[on]})
        self._frontiers[stream] = list(dict.fromkeys(self._frontiers[stream] + self._frontiers[on]))

    def build(self) -> Graph:
        """Raises InputError if a node is not well-formed, or if there is a cycle."""
        recording = {
            "format": "inlane-recording",
            "version": 1,
            "source": {"label": self._label, "number": 1},
            "outcome": "unchanged",
            "before": {"nodes": self._nodes, "waits": self._waits},
        }
        built = Recording.from_json(json.dumps(recording).encode())
        built.add_traits()
        return Graph(built).optimize("none")
