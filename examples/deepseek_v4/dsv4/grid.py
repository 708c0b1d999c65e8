"""Starts torch.distributed, and arranges the ranks along the pipeline, data and context axes."""

import os
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from .layout import Layout
from .parallel import Ranks

TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class Grid:
    """One rank's groups."""

    device: torch.device
    pipeline: Ranks
    copies: Ranks  # All that hold the same weights: the data and context axes together.
    context: Ranks | None
    replica: int


def rank_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def join_ranks(backend: str | None = None, timeout: timedelta = TIMEOUT) -> torch.device:
    """By default with NCCL if each rank has a GPU, and otherwise gloo. One rank needs no torchrun."""
    gpus = torch.cuda.device_count()
    own_gpu = gpus >= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    if backend == "nccl" and not own_gpu:
        raise ValueError(f"NCCL needs a GPU for each rank, but this node has {gpus}. Use --backend gloo")
    device = torch.device("cpu")
    if gpus:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")) % gpus)
        torch.cuda.set_device(device)
    alone = {} if "RANK" in os.environ else {"store": distributed.HashStore(), "rank": 0, "world_size": 1}
    distributed.init_process_group(backend or ("nccl" if own_gpu else "gloo"), timeout=timeout, **alone)
    return device


def arrange(layout: Layout, device: torch.device, timeout: timedelta = TIMEOUT) -> Grid:
    """Neighbours share a sequence and the pipeline spans the nodes, since it sends least often."""
    ranks = torch.arange(distributed.get_world_size()).view(layout.pipeline, layout.data, layout.context)

    def own(groups: torch.Tensor) -> Ranks:
        return Ranks(distributed.new_subgroups_by_enumeration(groups.tolist(), timeout)[0])

    copies = own(ranks.flatten(1))
    return Grid(
        device,
        pipeline=own(ranks.flatten(1).T),
        copies=copies,
        context=own(ranks.flatten(0, 1)) if layout.context > 1 else None,
        replica=copies.rank // layout.context,
    )


def lost_a_rank(error: BaseException | None) -> bool:
    """Whether an exchange failed. The pipelining module wraps such errors, and gloo gives them no type."""
    while error is not None:
        if isinstance(error, distributed.DistError) or "gloo/transport" in str(error):
            return True
        error = error.__cause__
    return False
