"""The pieces of a layer that a whole sequence and a decode step share."""

import math

import torch
from torch import Tensor

from . import autograd, ops
from .config import HEAD_WIDTH, INDEXER_WIDTH
from .products import Product
from .weights import Attention, Experts, Indexer


def rotary_angles(positions: Tensor, ratio: int) -> Tensor:
    """Cosines and sines, [T, 32, 2]. A layer that compresses uses YaRN, with factor 16."""
    pair = torch.arange(32, dtype=torch.float64, device=positions.device)
    frequency = (-pair / 32 * math.log(160000 if ratio else 10000)).exp()
    if ratio:
        frequency *= 1 - 15 / 16 * ((pair - 15) / 10).clamp(0, 1)
    phase = positions[:, None] * frequency
    return torch.stack([phase.cos(), phase.sin()], -1).float()


def latent_and_kv(x: Tensor, w: Attention, linear: Product) -> tuple[Tensor, Tensor]:
    """Both before their norms."""
    joint = linear(x, w.latent_kv)
    return joint[:, :-HEAD_WIDTH].contiguous(), joint[:, -HEAD_WIDTH:].contiguous()


def queries(latent: Tensor, w: Attention, angles: Tensor, linear: Product) -> Tensor:
    return autograd.rms_norm(linear(latent, w.queries).unflatten(1, (-1, HEAD_WIDTH)), None, angles)


def indexer_queries(
    x: Tensor, latent: Tensor, w: Indexer, angles: Tensor, linear: Product
) -> tuple[Tensor, Tensor]:
    """The queries, and the weights of their heads."""
    q = ops.rotary(linear(latent, w.queries).unflatten(1, (-1, INDEXER_WIDTH)), angles)
    return q, linear(x, w.head_weights).float() * len(w.queries) ** -0.5


def group_outputs(attended: Tensor, w: Attention, angles: Tensor, linear: Product) -> Tensor:
    """What the last projection of attention reads."""
    groups = autograd.rotary(attended, angles, True).view(len(attended), len(w.group_outputs), -1)
    return linear(groups.transpose(0, 1), w.group_outputs).transpose(0, 1).flatten(1)


def route(x: Tensor, tokens: Tensor, w: Experts, chosen: int, linear: Product) -> tuple[Tensor, Tensor]:
    """Each token's experts, and their weights."""
    logits = linear(x.float(), w.router)
    if w.table is None:
        experts, weights = ops.router_top_k(logits, w.bias, chosen)
    else:
        experts, weights = ops.router_hash(logits, tokens, w.table)
    return experts, autograd.router_weights(weights, logits, experts)


def expert(x: Tensor, gate_up: Tensor, down: Tensor, linear: Product) -> Tensor:
    return linear(autograd.swiglu(linear(x, gate_up)), down)


def first_state(embedded: Tensor) -> tuple[Tensor, Tensor]:
    """The state, and the pre that the first site takes as that of the site before."""
    pre = torch.eye(1, 4, device=embedded.device).repeat(len(embedded), 1)
    return embedded.bfloat16()[:, None].repeat(1, 4, 1), pre
