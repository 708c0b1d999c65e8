"""The peak GPU memory of the last of 8 ranks on a long sequence, of its indexer, and of the optimizer."""

import argparse
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, distributed

from . import ops
from .config import CSA, INDEXER_WIDTH, MODELS, Config
from .grid import arrange, join_ranks
from .layout import plan
from .optimizer import Adam
from .options import fraction
from .parallel import Ranks
from .pipeline import Pipeline
from .weights import trainable_weights, trained_tensors

RANKS = 8
SEQUENCE = 128 * 1024
CONFIG = MODELS["shallow"]


class LastRankAlone(Ranks):
    """Takes its own rows for those of its peers, so every buffer has its true size."""

    def __init__(self, size: int) -> None:
        self.rank, self.size = size - 1, size

    def shift(self, x: Tensor, step: int) -> Tensor:
        return x.clone()

    def gather(self, x: Tensor) -> Tensor:
        return x.repeat(self.size, 1)

    def scatter_sum(self, x: Tensor) -> Tensor:
        return x.float().unflatten(0, (self.size, -1)).sum(0).to(x)

    def sum(self, x: Tensor) -> Tensor:
        return x * self.size


def peak_bytes(action: Callable[[], object]) -> int:
    """Beyond what was allocated before."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    action()
    torch.cuda.synchronize()
    return int(torch.cuda.max_memory_allocated() - before)


def indexer_bytes(sequence: int) -> int:
    """The top-K's workspace and results."""
    tokens = sequence // RANKS
    queries = torch.randn(tokens, CONFIG.indexer_heads, INDEXER_WIDTH, dtype=torch.bfloat16, device="cuda")
    keys = torch.randn(sequence // CSA, INDEXER_WIDTH, dtype=torch.bfloat16, device="cuda")
    weights = torch.randn(tokens, CONFIG.indexer_heads, device="cuda")
    return peak_bytes(
        lambda: ops.indexer_top_k(queries, keys, weights, CONFIG.indexer_top_k, sequence - tokens)
    )


def optimizer_bytes(config: Config, offload: float) -> int:
    """What Adam adds to the GPU's memory, at the peak of a step."""
    weights = trained_tensors(trainable_weights(config, torch.device("cuda")))
    for weight in weights.values():
        weight.grad = torch.ones_like(weight)
    return peak_bytes(lambda: Adam(weights, offload).step(1e-5))


def train_last_rank(
    config: Config, device: torch.device, sequence: int, *, recompute: bool, offload: float
) -> float:
    """The loss of one whole step. Adam's state exists from the start, as it does in any later step."""
    alone = plan(None, layers=len(config.ratios), ranks=1, batch=1, tokens=sequence)
    grid = replace(arrange(alone, device), context=LastRankAlone(RANKS), copies=LastRankAlone(RANKS))
    weights = trainable_weights(config, device)
    optimizer = Adam(trained_tensors(weights), offload)
    pipeline = Pipeline(weights, config, replace(alone, context=RANKS), grid, recompute)
    ids = torch.randint(config.vocabulary, (1, sequence + 1))
    loss = pipeline.backpropagate(ids[:, :-1], ids[:, 1:])
    optimizer.step(1e-5)
    return loss


def main() -> None:
    parser = argparse.ArgumentParser(prog="dsv4.peak_memory", description=__doc__)
    add = parser.add_argument
    add("--optimizer-offload", type=fraction, default=1.0, metavar="FRACTION", help="default: 1")
    add("--recompute", action=argparse.BooleanOptionalAction, default=True, help="default: on")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    device = join_ranks("gloo")
    print(torch.cuda.get_device_name())
    for sequence in (SEQUENCE // 4, SEQUENCE // 2, SEQUENCE):
        print(f"indexer at {sequence} tokens: {indexer_bytes(sequence) / 2**20:.0f} MiB", flush=True)
    for offload in (0, 0.25, 0.5, 0.75, 1):
        size = optimizer_bytes(MODELS["narrow"], offload)
        print(f"optimizer of the narrow model at offload {offload}: {size / 2**20:.0f} MiB", flush=True)

    def step() -> None:
        settings = {"recompute": options.recompute, "offload": options.optimizer_offload}
        print(f"loss: {train_last_rank(CONFIG, device, SEQUENCE, **settings):.3f}")

    print(f"a training step at {SEQUENCE} tokens: {peak_bytes(step) / 2**30:.1f} GiB")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
