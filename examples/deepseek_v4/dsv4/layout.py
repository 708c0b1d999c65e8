"""Which rank runs which part of the model. It needs no PyTorch."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from .config import HCA

LONGEST_EXPANSION = 10_000


@dataclass(frozen=True)
class Stage:
    layers: range
    embeds: bool
    has_loss: bool


@dataclass(frozen=True)
class Layout:
    """The stages, and the number of ranks along each axis. Stage i runs on pipeline rank i mod `pipeline`."""

    stages: tuple[Stage, ...]
    pipeline: int
    data: int
    context: int
    micro_batches: int  # Of one replica in one step. Each is one sequence.
    tokens: int  # Of a whole sequence.

    def stages_of(self, pipeline_rank: int) -> dict[int, Stage]:
        return dict(list(enumerate(self.stages))[pipeline_rank :: self.pipeline])


def pieces(stages: Iterable[Stage]) -> list[str]:
    """The names of the weights that these stages hold, as prefixes of `weights.named_tensors`."""
    names = []
    for stage in stages:
        names += ["embedding"] if stage.embeds else []
        names += [f"layers.{i}" for i in stage.layers]
        names += ["head", "unembedding"] if stage.has_loss else []
    return names


def _expanded(text: str) -> str:
    """Without repeats, parentheses and spaces."""
    groups, repeatable = [""], ""
    for word in re.findall(r"\*\s*[0-9]+|\S", text):
        if word == "(":
            groups.append("")
            repeatable = ""
        elif word == ")":
            if len(groups) == 1:
                raise ValueError("has a ) with no ( before it")
            repeatable = groups.pop()
            groups[-1] += repeatable
        elif word[0] == "*":
            if not repeatable or word == "*":
                raise ValueError("has a * that does not stand between a letter or group and a number")
            if len(repeatable) * int(word[1:]) > LONGEST_EXPANSION:
                raise ValueError(f"expands to more than {LONGEST_EXPANSION} letters")
            groups[-1] = groups[-1].removesuffix(repeatable) + repeatable * int(word[1:])
            repeatable = ""
        elif word in "EtL|":
            groups[-1] += word
            repeatable = word.strip("|")
        elif word == "m":
            raise ValueError("has an m, but this model has no prediction layer. Remove the m")
        else:
            raise ValueError(f"has {word!r}, but may have only E, t, L, |, *N and parentheses")
    if len(groups) > 1:
        raise ValueError("has a ( that is never closed")
    return groups[0]


def _stages(letters: str, layers: int) -> tuple[Stage, ...]:
    parts = letters.split("|")
    if "" in parts:
        raise ValueError(f"has nothing in stage {parts.index('')}")
    if not re.fullmatch(r"E[t|]*L", letters):
        raise ValueError("must start with its only E, the embedding, and end with its only L, the loss")
    counts = [part.count("t") for part in parts]
    if sum(counts) != layers:
        raise ValueError(f"has {sum(counts)} layers, but the model has {layers}")
    return tuple(
        Stage(range(end - count, end), embeds="E" in part, has_loss="L" in part)
        for part, count, end in zip(parts, counts, accumulate(counts), strict=True)
    )


def parse_stages(text: str, layers: int) -> tuple[Stage, ...]:
    """Reads a layout such as Et*10|(t*12|)*2t*9L, for a model of `layers` layers."""
    try:
        return _stages(_expanded(text), layers)
    except ValueError as fault:
        raise ValueError(f"the pipeline layout {text!r} {fault}") from None


def plan(
    text: str | None,
    *,
    layers: int,
    ranks: int,
    batch: int,
    tokens: int,
    pipeline: int | None = None,
    data: int | None = None,
    context: int | None = None,
) -> Layout:
    """By default each stage has a pipeline rank of its own, and the ranks left over split the sequence."""
    whole = parse_stages(f"Et*{layers}L", layers)
    stages = whole if text is None else parse_stages(text, layers)
    pipeline = pipeline or len(stages)
    if len(stages) % pipeline != 0:
        raise ValueError(
            f"--pipeline-parallel is {pipeline}, but must divide the layout's number of stages, {len(stages)}"
        )
    data = data or (max(ranks // (pipeline * context), 1) if context else 1)
    context = context or max(ranks // (pipeline * data), 1)
    if pipeline * data * context != ranks:
        raise ValueError(
            f"the number of ranks is {ranks}, but pipeline {pipeline} x data {data} x context {context} "
            f"needs {pipeline * data * context}"
        )
    if context > 1 and tokens % (HCA * context) != 0:
        raise ValueError(f"--tokens is {tokens}, but {context} ranks need a multiple of {HCA * context}")
    if batch % data != 0:
        raise ValueError(f"--batch is {batch}, but {data} data-parallel replicas need a multiple of {data}")
    if len(stages) > pipeline and batch % (data * pipeline) != 0:
        raise ValueError(
            f"--batch is {batch}, but with several stages on a rank it must be a multiple of "
            f"pipeline {pipeline} x data {data}"
        )
    # Stages that follow each other on the only pipeline rank have nothing to overlap with.
    return Layout(stages if pipeline > 1 else whole, pipeline, data, context, batch // data, tokens)
