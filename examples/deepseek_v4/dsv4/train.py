"""Trains or fine-tunes the model, in one process or under torchrun. See docs/training.md."""

import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path

import torch
from torch import distributed

from . import checkpoints, data, ops
from .agreement import require_same_job, require_shared
from .config import MODELS
from .grid import Grid, arrange, join_ranks, lost_a_rank
from .job import Job, prepare
from .layout import pieces
from .optimizer import Adam
from .options import parse_options
from .pipeline import Pipeline
from .step_log import log_step, most_on_any_rank, say
from .weights import Weights, trainable_weights, trained_tensors


def _sequences(job: Job) -> Iterator[data.Example]:
    tokens = job.layout.tokens
    if job.examples is None:
        return data.counting(job.config.vocabulary, tokens)
    cut = sum(len(example.ids) > tokens + 1 for example in job.examples)
    say(f"{len(job.examples)} examples, of which {cut} are cut to {tokens} tokens")
    return data.shuffled(job.examples)


def _start(job: Job, grid: Grid, held: list[str]) -> tuple[checkpoints.Progress, Weights, Adam]:
    """From the last checkpoint, or else from the model that the options name."""
    options = job.options
    last = checkpoints.latest(options.checkpoints) if options.checkpoints else None
    progress = checkpoints.read_progress(last, job.config) if last else checkpoints.Progress()
    weights = trainable_weights(job.config, grid.device, held)
    if not last and options.model not in MODELS:
        from . import pretrained

        pretrained.load_weights(Path(options.model), weights, held)
    optimizer = Adam(trained_tensors(weights), options.optimizer_offload)
    if last:
        checkpoints.load(last, weights, optimizer)
        say(f"resumed from {last}")
    return progress, weights, optimizer


def train(job: Job, device: torch.device) -> Weights:
    """All ranks call this. Each gets its own weights back, with the last step's gradients."""
    options, layout = job.options, job.layout
    ops.library_for(device)  # A missing build should not surface inside a stage.
    require_same_job(job)
    grid = arrange(layout, device, timedelta(seconds=options.timeout))
    for folder in filter(None, [options.checkpoints, options.save]):
        require_shared(folder)
    if options.metrics and distributed.get_rank() == 0:
        options.metrics.touch()
    held = pieces(layout.stages_of(grid.pipeline.rank).values())
    progress, weights, optimizer = _start(job, grid, held)
    pipeline = Pipeline(weights, job.config, layout, grid, options.recompute)
    say(
        f"ranks: pipeline {layout.pipeline} x data {layout.data} x context {layout.context}; optimizer state "
        f"not offloaded: up to {most_on_any_rank(optimizer.device_bytes(), device) / 2**20:.1f} MiB a rank"
    )

    sequences = islice(_sequences(job), progress.sequences, None)
    while progress.step < options.steps:
        loss = pipeline.backpropagate(*data.batch_of(list(islice(sequences, options.batch)), layout.tokens))
        norm = pipeline.gradient_norm()
        progress.step += 1
        progress.sequences += options.batch
        # All ranks have the same loss and norm, so all skip the same steps.
        if math.isfinite(loss) and norm.isfinite():
            if options.clip:
                torch.nn.utils.clip_grads_with_norm_(trained_tensors(weights).values(), options.clip, norm)
            optimizer.step(options.learning_rate * min(progress.step / max(options.warmup_steps, 1), 1))
        else:
            progress.nan_steps += 1
        log_step(progress, loss, float(norm), device, options.metrics)
        due = progress.step % options.checkpoint_every == 0 or progress.step == options.steps
        if options.checkpoints and due:
            checkpoints.save(options.checkpoints, progress, job.config, weights, optimizer)

    if options.save:
        from . import pretrained

        own = held[grid.copies.rank :: grid.copies.size]
        pretrained.save(options.save, weights, job.config, own, job.tokenizer)
        say(f"saved the model in {options.save}")
    return weights


def _lost_rank_message(error: RuntimeError, options: Namespace) -> str:
    last = checkpoints.latest(options.checkpoints) if options.checkpoints else None
    advice = f"Start all nodes again to resume from {last}." if last else "There is no checkpoint to resume."
    cause = str(error.__cause__ or error).strip().splitlines()[0]
    return (
        f"rank {os.environ.get('RANK', 0)} stops, because another rank died or gave no answer in "
        f"{options.timeout} seconds. {advice}\n  torch.distributed said: {cause}"
    )


def main(arguments: list[str] | None = None) -> None:
    options = parse_options(arguments)
    try:
        job = prepare(options)
        train(job, join_ranks(options.backend, timedelta(seconds=options.timeout)))
        # No rank may leave while another still needs its answer.
        distributed.barrier()
    except (ValueError, OSError) as error:
        sys.exit(f"dsv4.train: {error}")
    except RuntimeError as error:
        if isinstance(error.__cause__, ValueError):  # A kernel refused the model's sizes, inside a stage.
            sys.exit(f"dsv4.train: {error.__cause__}")
        if not lost_a_rank(error):
            raise
        sys.exit(f"dsv4.train: {_lost_rank_message(error, options)}")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
