"""Passes and checks, text in and text out. Each file in texts/ holds a capture and what becomes of it.

A line of the capture is `STREAM waits STREAM`, or `STREAM NAME` with any arguments of GraphBuilder.add, as in
`1 norm reads=x writes=y`. Each `== PASSES` is followed by the expected result of those passes.
"""

import re
from pathlib import Path

import pytest

from inlane import GraphBuilder

TEXTS = sorted(Path(__file__).with_name("texts").glob("*.txt"))


def value_of(key, text):
    if key in ("grid", "block"):
        return list(map(int, text.split(",")))
    return text.split(",") if key in ("reads", "writes") else text


def build(capture):
    builder = GraphBuilder()
    for line in re.sub(r"#.*", "", capture).splitlines():
        match line.split():
            case [stream, "waits", other]:
                builder.wait(int(stream), on=int(other))
            case [stream, name, *options]:
                pairs = (option.split("=") for option in options)
                builder.add(name, stream=int(stream), **{key: value_of(key, text) for key, text in pairs})
    return builder.build()


def describe(captured, result):
    names = {node.id: node.symbol for node in result.nodes}

    def edges(graph):
        return {(graph.nodes[parent].id, node.id) for node in graph.nodes for parent in node.parents}

    yield f"lanes {captured.lanes} -> {result.lanes}, width {result.width}"
    if list(names) != sorted(names):
        yield "order " + " ".join(names.values())
    for sign, changed in (("+", edges(result) - edges(captured)), ("-", edges(captured) - edges(result))):
        yield from (f"{sign} {names[parent]} -> {names[child]}" for parent, child in sorted(changed))
    for finding in result.findings:
        yield f"{finding.key} ({'certain' if finding.certain else 'suspected'}) blames {finding.kernel}"


@pytest.mark.parametrize("file", TEXTS, ids=lambda file: file.stem)
def test_text(file):
    capture, *sections = re.split(r"^== ", file.read_text(), flags=re.M)
    captured = build(capture)
    assert sections
    for section in sections:
        passes, *expected = section.strip().splitlines()
        assert list(describe(captured, captured.optimize(passes))) == expected, f"under {passes}"
