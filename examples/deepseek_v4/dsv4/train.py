"""Trains a small four-layer model with context parallelism, on sequences that count up in random strides.

torchrun --standalone --nproc-per-node 8 -m dsv4.train
"""

import argparse
import os
from collections.abc import Iterator

import torch
from torch import Tensor, distributed
from torch.nn import functional

from . import model
from .config import SMALL, Config
from .parallel import Ranks
from .products import at_once
from .weights import Weights, named_tensors, random_weights


def join_ranks() -> torch.device:
    """Starts torch.distributed: NCCL with a GPU for each rank, and otherwise gloo."""
    if "LOCAL_RANK" not in os.environ:
        raise SystemExit("Start this with torchrun: torchrun --standalone --nproc-per-node 2 -m dsv4.train")
    gpus = torch.cuda.device_count()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus) if gpus else torch.device("cpu")
    if gpus:
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
    return device


def trainable_weights(config: Config, device: torch.device) -> Weights:
    weights = random_weights(config, device, torch.float32)
    for _, tensor in named_tensors(weights):
        tensor.requires_grad_(tensor.is_floating_point())
    return weights


def backpropagate(
    sequence: Tensor, weights: Weights, config: Config, ranks: Ranks | None
) -> tuple[Tensor, float]:
    """This rank's hidden states, and the sequence's next-token loss, whose gradient every rank then has."""
    rank, size = (ranks.rank, ranks.size) if ranks else (0, 1)
    tokens, targets = (part.chunk(size)[rank].clone() for part in (sequence[:-1], sequence[1:]))
    for _, tensor in named_tensors(weights):
        tensor.grad = None
    hidden = model.forward(tokens.int(), weights, config, ranks)
    loss = functional.cross_entropy(at_once(hidden, weights.unembedding).float(), targets) / size
    loss.backward()
    if ranks:
        parts = [loss.detach(), *(t.grad for _, t in named_tensors(weights) if t.grad is not None)]
        totals = ranks.sum(torch.cat([part.flatten() for part in parts])).split([p.numel() for p in parts])
        for part, total in zip(parts, totals, strict=True):
            part.copy_(total.view(part.shape))
    return hidden.detach(), loss.item()


def train(steps: int, tokens: int, device: torch.device, ranks: Ranks | None) -> Iterator[float]:
    """The loss of each step, on a new sequence of `tokens` tokens."""
    weights = trainable_weights(SMALL, device)
    optimizer = torch.optim.Adam([t for _, t in named_tensors(weights) if t.requires_grad], lr=2e-3)
    generator = torch.Generator().manual_seed(0)
    for _ in range(steps):
        strides = torch.randint(1, 3, (tokens + 1,), generator=generator)
        _, loss = backpropagate((strides.cumsum(0) % SMALL.vocabulary).to(device), weights, SMALL, ranks)
        optimizer.step()
        yield loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=1024, help="in all; 128 times a multiple of the ranks")
    options = parser.parse_args()
    device = join_ranks()
    ranks = Ranks()
    if options.tokens <= 0 or options.tokens % (128 * ranks.size) != 0:
        parser.error(
            f"--tokens is {options.tokens}, but {ranks.size} ranks need a multiple of {128 * ranks.size}"
        )
    for step, loss in enumerate(train(options.steps, options.tokens, device, ranks), 1):
        if ranks.rank == 0:
            print(f"step {step} loss {loss:.4f}", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
