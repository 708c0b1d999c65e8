"""The HTML report: one file that works offline. Users' text only enters it escaped, or as JSON data."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from inlane._diff.model import Comparison, GraphDiff
from inlane._diff.report.folding import depths_of, folds_of
from inlane._diff.text import totals_of
from inlane._graph import Graph, Node
from inlane._text import counted

_HERE = Path(__file__).parent
_MOST_DRAWN = 24


def _openers(graph: Graph) -> list[tuple[int, Node]]:
    """How many lanes each kernel opened, and its first node to do so. A trace only shows who came first."""
    if graph.origin != "trace":
        return [(one.lanes, graph.nodes[one.node]) for one in graph._recording.result.culprits()]
    firsts = sorted({node.lane: node for node in reversed(graph.nodes) if node.lane}.items())
    example = {node.symbol: node for _, node in reversed(firsts)}
    return [
        (count, example[symbol]) for symbol, count in Counter(node.symbol for _, node in firsts).most_common()
    ]


def _advice(graph: Graph) -> list[tuple[int, Node, Node, Node]]:
    if graph.origin == "trace" or graph.optimize("join-adjacent").lanes >= graph.lanes:
        return []
    nodes = graph.nodes
    return [
        (one.count, nodes[one.head], nodes[one.last_before_join], nodes[one.join])
        for one in sorted(graph._recording.result.early_branches(), key=lambda one: -one.count)
    ]


def _drawing(graph: Graph, marks: dict[int, str], texts: dict[str, int]) -> dict[str, Any]:
    def text(value: str) -> int:
        return texts.setdefault(value, len(texts))

    nodes, traced = graph.nodes, graph.origin == "trace"
    starts: list[float] = [(node.start_us or 0) - (nodes[0].start_us or 0) for node in nodes]
    depths = [] if traced else depths_of(nodes)
    children = graph._children
    # An edit keeps its layer unfolded, unless every layer has it.
    looks = [
        (
            node.symbol,
            node.kind,
            len(node.parents),
            len(children[node.index]),
            marks.get(node.index, "").replace("moved", ""),
        )
        for node in nodes
    ]

    def shape(index: int) -> str:
        node = nodes[index]
        if node.grid and node.block:
            grid, block = ("x".join(map(str, dimensions)) for dimensions in (node.grid, node.block))
            return f"grid {grid}, block {block}, {node.shared_bytes:,} shared bytes"
        return counted(node.bytes, "byte") if node.bytes else ""

    return {
        "traced": traced,
        "lanes": graph.lanes,
        "folds": [] if traced else folds_of(depths, looks),
        "start": [round(start, 3) for start in starts] if traced else depths,
        "length": [node.duration_us if traced else 1 for node in nodes],
        "id": [node.id for node in nodes],
        "lane": [node.lane for node in nodes],
        "stream": [node.stream for node in nodes],
        "parents": [node.parents for node in nodes],
        "mark": [text(marks.get(node.index, "")) for node in nodes],
        "shape": [text(shape(node.index)) for node in nodes],
        **{key: [text(getattr(node, key)) for node in nodes] for key in ("name", "symbol", "label", "site")},
    }


def _section(pair: GraphDiff, sides: tuple[str, str]) -> dict[str, Any]:
    shown = [(title, graph) for title, graph in zip(sides, (pair.a, pair.b), strict=True) if graph]
    if pair.a is pair.b:
        shown = [("As traced" if shown[0][1].origin == "trace" else sides[0], shown[0][1])]
    first, last = shown[0][1], shown[-1][1]
    worst = max(pair.graphs, key=lambda graph: graph.lanes)
    texts: dict[str, int] = {}
    drawings = []
    for _, graph in shown:
        marks = {
            node.index: one.kind
            for one in reversed(pair.differences)
            for node in (one.in_a if graph is pair.a else one.in_b)
        }
        drawings.append(_drawing(graph, marks, texts))
    return {
        "name": pair.name,
        "shown": shown,
        "first": first,
        "last": last,
        "pair": pair,
        "totals": totals_of(pair),
        "worst_title": next(title for title, graph in shown if graph is worst),
        "openers": _openers(worst),
        "advice": _advice(worst),
        "activity": last._recording.result.activity() if last.origin == "trace" else None,
        "costly_memsets": last._recording.result.overview().costly_memsets,
        "data": {
            "texts": list(texts),
            "sides": drawings,
            "partners": list(pair.partners.items()) if len(shown) > 1 else [],
        },
    }


def as_html(found: Comparison) -> str:
    import jinja2  # every server process imports inlane, and few write a report

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "unqualified": lambda name: re.sub(r"\b(\w+::)+(?=\w)", "", name),
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    ranked = sorted(found.pairs, key=lambda pair: (not pair, -max(graph.lanes for graph in pair.graphs)))
    return environment.get_template("page.html").render(
        diff=found,
        ranked=ranked,
        totals_of=totals_of,
        sections=[_section(pair, found.sides) for pair in ranked[:_MOST_DRAWN]],
        style=(_HERE / "report.css").read_text(),
        script=(_HERE / "report.js").read_text(),
    )
