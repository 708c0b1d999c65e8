"""The peak GPU memory of the last of 8 ranks on a long sequence, and of its indexer alone."""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor

from . import ops
from .config import CSA, HCA, INDEXER_WIDTH, Config
from .parallel import Ranks
from .train import backpropagate, trainable_weights

RANKS = 8
SEQUENCE = 128 * 1024
# V4-Flash's widths, with a layer of each kind and few experts.
CONFIG = Config(ratios=(0, CSA, HCA, CSA), hash_layers=1, experts=8, vocabulary=4096)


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


def training_step() -> None:
    weights = trainable_weights(CONFIG, torch.device("cuda"))
    sequence = torch.randint(CONFIG.vocabulary, (SEQUENCE + 1,), device="cuda")
    print(f"weights: {torch.cuda.memory_allocated() / 2**30:.1f} GiB")
    print(f"loss: {backpropagate(sequence, weights, CONFIG, LastRankAlone(RANKS))[1]:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    print(torch.cuda.get_device_name())
    for sequence in (SEQUENCE // 4, SEQUENCE // 2, SEQUENCE):
        print(f"indexer at {sequence} tokens: {indexer_bytes(sequence) / 2**20:.0f} MiB", flush=True)
    print(f"forward and backward at {SEQUENCE} tokens: {peak_bytes(training_step) / 2**30:.1f} GiB")


if __name__ == "__main__":
    main()
