"""A model's weights, drawn at random. A matrix is [out, in]."""

from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from typing import TypeVar

import torch
from torch import Tensor

from .config import CSA, HEAD_WIDTH, INDEXER_WIDTH, Config

Piece = TypeVar("Piece")


@dataclass
class Site:
    """Of a hyper-connection, with the gain of the norm that follows it."""

    mix: Tensor
    bias: Tensor
    scale: Tensor
    gain: Tensor


@dataclass
class Compressor:
    values: Tensor
    logits: Tensor
    bias: Tensor
    gain: Tensor


@dataclass
class Indexer:
    compressor: Compressor
    queries: Tensor
    head_weights: Tensor


@dataclass
class Attention:
    ratio: int
    latent_kv: Tensor  # The query latent's rows, then the KV row's.
    latent_gain: Tensor
    kv_gain: Tensor
    queries: Tensor
    sink: Tensor
    group_outputs: Tensor
    output: Tensor
    compressor: Compressor | None
    indexer: Indexer | None


@dataclass
class Experts:
    router: Tensor
    bias: Tensor
    table: Tensor | None  # Of a hash-routed layer.
    gate_up: Tensor
    down: Tensor
    shared_gate_up: Tensor
    shared_down: Tensor


@dataclass
class Layer:
    attention_site: Site
    attention: Attention
    experts_site: Site
    experts: Experts


@dataclass
class Weights:
    embedding: Tensor
    layers: list[Layer]
    head: Site  # With pre from previous, only its gain is used.
    unembedding: Tensor


def named_tensors(part: object, name: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(part, Tensor):
        yield name.lstrip("."), part
    elif isinstance(part, list):
        for i, item in enumerate(part):
            yield from named_tensors(item, f"{name}.{i}")
    elif is_dataclass(part):
        for field in fields(part):
            yield from named_tensors(getattr(part, field.name), f"{name}.{field.name}")


def held_tensors(weights: Weights) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in named_tensors(weights) if not tensor.is_meta}


def trained_tensors(weights: Weights) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in held_tensors(weights).items() if tensor.requires_grad}


def random_weights(
    c: Config, device: torch.device, dtype: torch.dtype = torch.bfloat16, held: Collection[str] | None = None
) -> Weights:
    """The same on every call. `dtype` is that of the dense products' matrices: float32 suits training.

    `held` names the `layout.pieces` to keep. The others are on the meta device, which stores only shapes.
    """
    generator = torch.Generator(device).manual_seed(0)

    def kept(name: str, piece: Piece) -> Piece:
        # Every piece is drawn, so that its values do not depend on which are held.
        if held is None or name in held:
            return piece
        return deepcopy(piece, {id(tensor): tensor.to("meta") for _, tensor in named_tensors(piece)})

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, device=device)

    def matrix(*shape: int, dtype: torch.dtype = dtype) -> Tensor:
        return (normal(*shape) * shape[-1] ** -0.5).to(dtype)

    def gain(width: int) -> Tensor:
        return 1 + 0.2 * normal(width)

    def site(outputs: int, scales: int) -> Site:
        mix = matrix(outputs, 4 * c.hidden, dtype=torch.float32)
        return Site(mix, normal(outputs), gain(scales) / 2, gain(c.hidden))

    def compressor(ratio: int, width: int) -> Compressor:
        rows = 2 * width if ratio == CSA else width
        return Compressor(matrix(rows, c.hidden), matrix(rows, c.hidden), normal(ratio, rows), gain(width))

    def indexer() -> Indexer:
        queries = matrix(c.indexer_heads * INDEXER_WIDTH, c.query_rank)
        return Indexer(compressor(CSA, INDEXER_WIDTH), queries, matrix(c.indexer_heads, c.hidden))

    def attention(ratio: int) -> Attention:
        return Attention(
            ratio,
            latent_kv=matrix(c.query_rank + HEAD_WIDTH, c.hidden),
            latent_gain=gain(c.query_rank),
            kv_gain=gain(HEAD_WIDTH),
            queries=matrix(c.heads * HEAD_WIDTH, c.query_rank),
            sink=normal(c.heads),
            group_outputs=matrix(c.output_groups, c.output_rank, c.heads // c.output_groups * HEAD_WIDTH),
            output=matrix(c.hidden, c.output_groups * c.output_rank),
            compressor=compressor(ratio, HEAD_WIDTH) if ratio else None,
            indexer=indexer() if ratio == CSA else None,
        )

    def experts(hashed: bool) -> Experts:
        return Experts(
            router=matrix(c.experts, c.hidden, dtype=torch.float32),
            bias=0.1 * normal(c.experts),
            table=normal(c.vocabulary, c.experts).topk(c.chosen_experts).indices.int() if hashed else None,
            gate_up=matrix(c.experts, 2 * c.expert_width, c.hidden),
            down=matrix(c.experts, c.hidden, c.expert_width),
            shared_gate_up=matrix(2 * c.expert_width, c.hidden),
            shared_down=matrix(c.hidden, c.expert_width),
        )

    layers = [
        kept(f"layers.{i}", Layer(site(24, 3), attention(ratio), site(24, 3), experts(i < c.hash_layers)))
        for i, ratio in enumerate(c.ratios)
    ]
    return Weights(
        kept("embedding", normal(c.vocabulary, c.hidden).to(dtype)),
        layers,
        kept("head", site(4, 1)),
        kept("unembedding", matrix(c.vocabulary, c.hidden)),
    )


def trainable_weights(c: Config, device: torch.device, held: Collection[str] | None = None) -> Weights:
    """In fp32. What only chooses keys or experts gets no gradient."""
    weights = random_weights(c, device, torch.float32, held)
    for name, tensor in held_tensors(weights).items():
        tensor.requires_grad_(
            ".indexer." not in name and not name.endswith(("experts.bias", "experts.table"))
        )
    return weights
