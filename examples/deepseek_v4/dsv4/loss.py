"""The next-token loss, a chunk of tokens at a time."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .products import at_once

# The target of a token that adds nothing to the loss.
IGNORED = -100
CHUNK = 2048


def _chunk_loss(hidden: Tensor, unembedding: Tensor, targets: Tensor) -> Tensor:
    logits = at_once(hidden, unembedding).float()
    return functional.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")


def summed_loss(hidden: Tensor, unembedding: Tensor, targets: Tensor, chunk: int = CHUNK) -> Tensor:
    """Only one chunk's logits exist at a time: the backward pass computes them again."""
    parts = [
        checkpoint(_chunk_loss, rows, unembedding, wanted, use_reentrant=False)
        for rows, wanted in zip(hidden.split(chunk), targets.split(chunk), strict=True)
    ]
    return torch.stack(parts).sum()
