"""The command line of dsv4.train. docs/training.md describes each option."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from .config import MODELS

DESCRIPTION = """\
Trains or fine-tunes DeepSeek-V4, with pipeline, data and context parallelism.
By default it trains a small four-layer model on sequences that count up in random strides:

  torchrun --standalone --nproc-per-node 8 -m dsv4.train"""


def _number(kind: type[int] | type[float], least: int, most: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not (least <= value <= most and math.isfinite(value)):
            noun = "a whole number" if kind is int else "a number"
            limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"{text!r} is not {noun} {limits}")
        return value

    return parse


fraction = _number(float, 0, 1)


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dsv4.train", description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    whole, positive, amount = _number(int, 0), _number(int, 1), _number(float, 0)

    add = parser.add_argument_group("model and data").add_argument
    add("--model", default="small", help=f"a transformers folder, or random weights: {', '.join(MODELS)}")
    add("--data", type=Path, metavar="FILE", help='JSON Lines, each with a "prompt" and a "response"')
    add("--tokenizer", metavar="NAME", help="a folder or a name on the hub (default: the model's folder)")
    add("--tokens", type=positive, default=1024, help="of a whole sequence (default: 1024)")
    add("--batch", type=positive, default=1, help="sequences in a step, each a micro-batch (default: 1)")

    add = parser.add_argument_group("optimizer").add_argument
    add("--steps", type=whole, default=100, help="in all, with those of a checkpoint (default: 100)")
    add("--learning-rate", type=amount, metavar="RATE", help="default: 1e-5, and 2e-3 for random weights")
    add("--warmup-steps", type=whole, default=0, metavar="N", help="over which the rate rises (default: 0)")
    add("--clip", type=amount, default=1.0, metavar="NORM", help="of the gradient; 0 is off (default: 1)")

    add = parser.add_argument_group("ranks and memory").add_argument
    add("--pipeline-layout", metavar="LAYOUT", help="such as 'Et*10|t*12|t*12|t*9L' (default: one stage)")
    add("--pipeline-parallel", type=positive, metavar="N", help="default: a rank for each stage")
    add("--data-parallel", type=positive, metavar="N", help="default: 1, or what --context-parallel leaves")
    add("--context-parallel", type=positive, metavar="N", help="default: what the others leave")
    add("--optimizer-offload", type=fraction, default=0.0, metavar="FRACTION", help="of Adam, to the CPU")
    add("--recompute", action="store_true", help="compute each sublayer again in the backward pass")
    add("--backend", choices=["nccl", "gloo"], help="default: nccl if each rank has a GPU")
    add("--timeout", type=positive, default=600, metavar="SECONDS", help="to wait for a rank (default: 600)")

    add = parser.add_argument_group("output").add_argument
    # torchrun would take --log for an abbreviation of its own options.
    add("--metrics", type=Path, metavar="FILE", help="append each step's figures as JSON Lines")
    add("--checkpoints", type=Path, metavar="FOLDER", help="write checkpoints here, and resume from the last")
    add("--checkpoint-every", type=positive, metavar="N", help="steps between them (default: 100)")
    add("--save", type=Path, metavar="FOLDER", help="write the final model for transformers")

    options = parser.parse_args(arguments)
    random = options.model in MODELS
    if not random and not Path(options.model, "config.json").is_file():
        parser.error(
            f"--model {options.model} is no folder with a config.json, nor any of {', '.join(MODELS)}"
        )
    if options.data and random and not options.tokenizer:
        parser.error(f"--data needs --tokenizer, since the model {options.model} has none")
    if not options.data and (options.tokenizer or (not random and options.steps)):
        parser.error("fine-tuning needs --data")
    if options.checkpoint_every and not options.checkpoints:
        parser.error("--checkpoint-every needs --checkpoints")
    if options.save and (options.save / "config.json").exists():
        parser.error(f"--save {options.save} already holds a model. Name another folder")
    options.checkpoint_every = options.checkpoint_every or 100
    if options.learning_rate is None:
        options.learning_rate = 2e-3 if random else 1e-5
    return options
