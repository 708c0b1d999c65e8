"""Endless streams of training sequences. A stream is the same on every rank, and on every run."""

import codecs
import json
import random
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .loss import IGNORED

Tokenizer = Any


class Example(NamedTuple):
    ids: Tensor  # The prompt, the response and the end-of-text token.
    prompt_length: int


def counting(vocabulary: int, tokens: int) -> Iterator[Example]:
    """Sequences that count up in random strides of 1 or 2."""
    generator = torch.Generator().manual_seed(0)
    while True:
        yield Example(torch.randint(1, 3, (tokens + 1,), generator=generator).cumsum(0) % vocabulary, 0)


def shuffled(examples: list[Example]) -> Iterator[Example]:
    """In a new order for each pass."""
    for epoch in count():
        yield from random.Random(epoch).sample(examples, len(examples))


def batch_of(examples: list[Example], tokens: int) -> tuple[Tensor, Tensor]:
    """Token ids and targets, cut or padded to `tokens`. No token attends to the padding, which comes last."""
    inputs, targets = [], []
    for ids, prompt_length in examples:
        wanted = ids.long().masked_fill(torch.arange(len(ids)) < prompt_length, IGNORED)
        padding = 0, tokens + 1 - len(ids)
        inputs.append(functional.pad(ids[:-1], padding))
        targets.append(functional.pad(wanted[1:], padding, value=IGNORED))
    return torch.stack(inputs), torch.stack(targets)


def load_tokenizer(name: str) -> Tokenizer:
    """`name` is a folder, or a model on the Hugging Face hub."""
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ValueError(f"no tokenizer could be loaded from {name}: {error}") from None
    if tokenizer.eos_token_id is None:
        raise ValueError(f"the tokenizer of {name} has no end-of-text token, which must end each response")
    return tokenizer


def _prompt_and_response(line: bytes) -> tuple[str, str]:
    try:
        record = json.loads(line.decode())
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start + 1} is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error.msg}, at column {error.colno}") from None
    if not isinstance(record, dict):
        raise ValueError('not an object such as {"prompt": "...", "response": "..."}')
    for key in ("prompt", "response"):
        if key not in record:
            raise ValueError(f'there is no "{key}"; the keys are {json.dumps(list(record))}')
        if not isinstance(record[key], str):
            raise ValueError(f'"{key}" must be a string, but is {json.dumps(record[key])[:40]}')
        if any("\ud800" <= character <= "\udfff" for character in record[key]):
            raise ValueError(f'"{key}" has half of a surrogate pair, which is no character')
    return record["prompt"], record["response"]


def _example(line: bytes, tokenizer: Tokenizer, tokens: int) -> Example:
    texts = _prompt_and_response(line)
    prompt = tokenizer.encode(texts[0], verbose=False)
    response = tokenizer.encode(texts[1], add_special_tokens=False, verbose=False)
    if not response:
        raise ValueError("the response is empty")
    if len(prompt) > tokens:
        raise ValueError(f"the prompt has {len(prompt)} tokens, so --tokens {tokens} leaves no response")
    return Example(torch.tensor([*prompt, *response, tokenizer.eos_token_id], dtype=torch.int32), len(prompt))


def read_examples(path: Path, tokenizer: Tokenizer, tokens: int) -> list[Example]:
    """Reads JSON Lines of prompts and responses. Blank lines are skipped."""
    examples = []
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if text := line.removeprefix(codecs.BOM_UTF8).rstrip():
                try:
                    examples.append(_example(text, tokenizer, tokens))
                except ValueError as fault:
                    raise ValueError(f"{path}, line {number}: {fault}") from None
    if not examples:
        raise ValueError(f"{path} has no examples")
    return examples
