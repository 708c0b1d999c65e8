"""Places nodes in columns, and finds the layers that repeat."""

from collections import Counter
from collections.abc import Hashable, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from inlane._graph import Node

_SHOWN_FIRST = 2
_SHOWN_LAST = 1
_SHORTEST_WORTH_FOLDING = 24  # columns


class Fold(NamedTuple):
    start: int  # a column
    end: int
    repeats: int


def depths_of(nodes: Sequence[Node]) -> list[int]:
    depths = [0] * len(nodes)
    for index in TopologicalSorter({node.index: node.parents for node in nodes}).static_order():
        depths[index] = max((depths[parent] + 1 for parent in nodes[index].parents), default=0)
    return depths


def _likely_periods(columns: Sequence[int]) -> set[int]:
    periods = set(range(1, 9))
    for window in (1, 8, 64):
        last: dict[int, int] = {}
        gaps: Counter[int] = Counter()
        for start in range(len(columns) - window + 1):
            key = hash(tuple(columns[start : start + window]))
            gaps[start - last.get(key, start)] += 1
            last[key] = start
        periods |= {gap for gap, _ in gaps.most_common(6) if gap}
    return periods


def _folds_with(columns: Sequence[int], period: int) -> list[Fold]:
    folds, start = [], 0
    for end in range(period, len(columns) + 1):
        if end == len(columns) or columns[end] != columns[end - period]:
            hidden = (end - start) // period - _SHOWN_FIRST - _SHOWN_LAST
            first = start + _SHOWN_FIRST * period
            if hidden > 0 and hidden * period >= _SHORTEST_WORTH_FOLDING:
                folds.append(Fold(first, first + hidden * period, hidden))
            start = end - period + 1
    return folds


def folds_of(depths: Sequence[int], looks: Sequence[Hashable]) -> list[Fold]:
    """Ranges of columns that only repeat those before them. Nodes with equal `looks` are alike."""
    contents: list[Counter[Hashable]] = [Counter() for _ in range(max(depths, default=-1) + 1)]
    for depth, look in zip(depths, looks, strict=True):
        contents[depth][look] += 1
    columns = [hash(frozenset(content.items())) for content in contents]
    candidates = [_folds_with(columns, period) for period in sorted(_likely_periods(columns))]
    chosen: list[Fold] = []
    for folds in sorted(candidates, key=lambda folds: -sum(fold.end - fold.start for fold in folds)):
        chosen += [new for new in folds if all(new.end < old.start or old.end < new.start for old in chosen)]
    return sorted(chosen)
