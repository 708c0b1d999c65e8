"""Reads and checks what the options name, before the ranks meet and before any weight is allocated."""

from argparse import Namespace
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from . import data
from .config import MODELS, Config
from .grid import rank_count
from .layout import Layout, plan


@dataclass(frozen=True)
class Job:
    options: Namespace
    config: Config
    layout: Layout
    tokenizer: data.Tokenizer | None = None
    examples: list[data.Example] | None = None


def _config(options: Namespace) -> Config:
    config = MODELS.get(options.model)
    if config and not options.save and not options.data:
        return config
    if not find_spec("transformers"):
        raise ValueError("--data, --save and a model's folder need transformers: pip install transformers")
    from . import pretrained  # Also for --save, so that too old a release fails now and not at the end.

    if config and config.pre_from_previous and options.save:
        raise ValueError(f"--save cannot write {options.model}, since transformers has no DeepSeek-V4.1")
    return config or pretrained.read_config(Path(options.model))


def prepare(options: Namespace) -> Job:
    config = _config(options)
    layout = plan(
        options.pipeline_layout,
        layers=len(config.ratios),
        ranks=rank_count(),
        batch=options.batch,
        tokens=options.tokens,
        pipeline=options.pipeline_parallel,
        data=options.data_parallel,
        context=options.context_parallel,
    )
    if not options.data:
        return Job(options, config, layout)
    tokenizer = data.load_tokenizer(options.tokenizer or options.model)
    if len(tokenizer) > config.vocabulary:
        if options.model not in MODELS:
            raise ValueError(
                f"the tokenizer has {len(tokenizer)} token ids, but the model has only {config.vocabulary}"
            )
        config = replace(config, vocabulary=len(tokenizer))
    examples = data.read_examples(options.data, tokenizer, options.tokens)
    return Job(options, config, layout, tokenizer, examples)
