"""Pipeline layouts, and how they divide the ranks. These need no PyTorch."""

import re

import pytest
from dsv4.layout import parse_stages, pieces, plan


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        ("Et*10|t*12|t*12|t*9L", [10, 22, 34, 43]),
        ("Et*10|(t*12|)*2t*9L", [10, 22, 34, 43]),
        ("E | ((tt)*3 t)*6 t | L", [0, 43, 43]),
        ("Et*43t*0L", [43]),
    ],
)
def test_stages_take_the_layers_in_order(text, ends):
    stages = parse_stages(text, 43)
    assert [stage.layers.stop for stage in stages] == ends
    assert pieces(stages) == ["embedding", *(f"layers.{i}" for i in range(43)), "head", "unembedding"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Ett|tL", "has 3 layers, but the model has 4"),
        ("Ett||ttL", "has nothing in stage 1"),
        ("", "has nothing in stage 0"),
        ("tt|ttL", "must start with its only E"),
        ("EttL|ttL", "must start with its only E"),
        ("Ett|ttmL", "has an m, but this model has no prediction layer"),
        ("Ett,ttL", "has ',', but may have only"),
        ("E(tt|ttL", "has a ( that is never closed"),
        ("Ett)|ttL", "has a ) with no ( before it"),
        ("Et*|ttL", "has a * that does not stand between"),
        ("Ett|*2ttL", "has a * that does not stand between"),
        ("E((t*999)*999)*999L", "expands to more than 10000 letters"),
    ],
)
def test_a_bad_layout_is_named_with_its_fault(text, fault):
    with pytest.raises(ValueError, match=re.escape(f"the pipeline layout {text!r} {fault}")):
        parse_stages(text, 4)


def planned(text="Ett|ttL", **sizes):
    return plan(text, **{"layers": 4, "ranks": 8, "batch": 4, "tokens": 1024} | sizes)


@pytest.mark.parametrize(
    ("given", "axes"),
    [
        ({"text": None}, (1, 1, 8)),
        ({}, (2, 1, 4)),
        ({"data": 2}, (2, 2, 2)),
        ({"context": 1}, (2, 4, 1)),
        ({"text": "Et|t|t|tL", "pipeline": 2}, (2, 1, 4)),
    ],
)
def test_the_ranks_left_over_go_to_the_axis_not_named(given, axes):
    layout = planned(**given)
    assert (layout.pipeline, layout.data, layout.context) == axes
    assert layout.micro_batches * layout.data == 4


def test_stages_are_dealt_round_the_pipeline_ranks():
    assert list(planned("Et|t|t|tL", pipeline=2).stages_of(1)) == [1, 3]


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"ranks": 1}, "the number of ranks is 1, but pipeline 2 x data 1 x context 1 needs 2"),
        ({"data": 2, "context": 4}, "the number of ranks is 8, but pipeline 2 x data 2 x context 4 needs 16"),
        ({"pipeline": 4}, "--pipeline-parallel is 4, but must divide the layout's number of stages, 2"),
        ({"tokens": 640}, "--tokens is 640, but 4 ranks need a multiple of 512"),
        ({"data": 2, "batch": 3}, "--batch is 3, but 2 data-parallel replicas need a multiple of 2"),
        ({"text": "Et|t|t|tL", "pipeline": 2, "batch": 3}, "--batch is 3, but with several stages on a rank"),
    ],
)
def test_a_layout_that_does_not_fit_the_ranks_is_refused(given, fault):
    with pytest.raises(ValueError, match=re.escape(fault)):
        planned(**given)
