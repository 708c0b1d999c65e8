"""The model over a whole sequence, or over one rank's share of it. It is differentiable."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from . import autograd, blocks, ops
from .config import CSA, HCA, WINDOW, Config
from .parallel import Ranks, gathered, with_boundary
from .products import in_blocks
from .weights import Attention, Compressor, Experts, Layer, Site, Weights

# What one site hands to the next: the state, and in V4.1 also its pre.
Carried = tuple[Tensor, ...]


def pool(x: Tensor, w: Compressor, angles: Tensor, ranks: Ranks | None) -> Tensor:
    """The whole sequence's pool. `x` has this rank's tokens, after the group before them if CSA has one."""
    ratio = len(w.bias)
    rows = autograd.compress(in_blocks(x, w.values), in_blocks(x, w.logits), w.bias)
    rows = rows[(len(x) - len(angles)) // ratio :]
    first_tokens = angles[: len(rows) * ratio : ratio].contiguous()
    return gathered(autograd.rms_norm(rows, w.gain, first_tokens), ranks)


def attention(x: Tensor, w: Attention, config: Config, ranks: Ranks | None = None) -> Tensor:
    tokens = len(x)
    q_offset = ranks.rank * tokens if ranks else 0
    local = torch.arange(tokens, device=x.device)
    angles = blocks.rotary_angles(local + q_offset, w.ratio)
    latent, kv = blocks.latent_and_kv(x, w, in_blocks)
    latent = autograd.rms_norm(latent, w.latent_gain, None)

    # The KV rows are [the window before this rank | its own tokens | the whole pool].
    rows = with_boundary(autograd.rms_norm(kv, w.kv_gain, angles), WINDOW, ranks)
    indices = local[:, None] + torch.arange(1, WINDOW + 1, device=x.device)
    indices = indices.masked_fill(indices + q_offset < WINDOW, -1)
    if w.compressor:
        # The first rank drops the zeros: its first row has no slots before it, which is not slots of zero.
        source = with_boundary(x, CSA, ranks)[0 if q_offset else CSA :] if w.ratio == CSA else x
        pooled = pool(source, w.compressor, angles, ranks)
        if w.indexer:
            with torch.no_grad():
                keys = pool(source, w.indexer.compressor, angles, ranks)
                q, weights = blocks.indexer_queries(x, latent, w.indexer, angles, in_blocks)
                _, chosen = ops.indexer_top_k(q, keys, weights, config.indexer_top_k, q_offset)
        else:
            chosen = torch.arange(len(pooled), device=x.device)
            chosen = torch.where(chosen < (local[:, None] + q_offset + 1) // HCA, chosen, -1)
        indices = torch.cat([indices, torch.where(chosen >= 0, chosen + len(rows), -1)], 1)
        rows = torch.cat([rows, pooled])

    attended = autograd.sparse_mla(blocks.queries(latent, w, angles, in_blocks), rows, indices.int(), w.sink)
    return in_blocks(blocks.group_outputs(attended, w, angles, in_blocks), w.output)


def experts(x: Tensor, tokens: Tensor, w: Experts, config: Config) -> Tensor:
    chosen, weights = blocks.route(x, tokens, w, config.chosen_experts, in_blocks)
    # Sorted by expert, each one's tokens are a dense product.
    order = chosen.flatten().argsort(stable=True)
    counts = chosen.flatten().bincount(minlength=config.experts).tolist()
    batches = x[order // config.chosen_experts].split(counts)
    outputs = torch.cat(list(map(partial(blocks.expert, linear=in_blocks), batches, w.gate_up, w.down)))
    routed = (outputs[order.argsort()].unflatten(0, chosen.shape) * weights[..., None]).sum(1)
    return (routed + blocks.expert(x, w.shared_gate_up, w.shared_down, in_blocks)).to(x.dtype)


def embed(tokens: Tensor, weights: Weights, config: Config) -> Carried:
    state, pre = blocks.first_state(functional.embedding(tokens, weights.embedding))
    return (state, pre) if config.pre_from_previous else (state,)


def _through_site(
    site: Site, sublayer: Callable[[Tensor], Tensor], state: Tensor, *previous: Tensor
) -> Carried:
    pre, post, comb = autograd.mhc_coefficients(state, site.mix, site.bias, site.scale)
    x = autograd.mhc_combine(state, previous[0] if previous else pre, site.gain)
    state = autograd.mhc_post(state, sublayer(x), post, comb)
    return (state, pre) if previous else (state,)


def through_layer(
    carried: Carried, tokens: Tensor, w: Layer, config: Config, ranks: Ranks | None, recompute: bool = False
) -> Carried:
    """With `recompute`, each sublayer keeps only its input, and runs again in the backward pass."""
    through = partial(checkpoint, _through_site, use_reentrant=False) if recompute else _through_site
    carried = through(w.attention_site, lambda x: attention(x, w.attention, config, ranks), *carried)
    return through(w.experts_site, lambda x: experts(x, tokens, w.experts, config), *carried)


def final_hidden(carried: Carried, head: Site) -> Tensor:
    state, *previous = carried
    pre = previous[0] if previous else autograd.mhc_head(state, head.mix, head.bias, head.scale)
    return autograd.mhc_combine(state, pre, head.gain)


def forward(tokens: Tensor, weights: Weights, config: Config, ranks: Ranks | None = None) -> Tensor:
    """The final hidden states of this rank's int32 token ids."""
    if len(tokens) == 0 or (ranks and len(tokens) % HCA != 0):
        raise ValueError(
            f"there are {len(tokens)} tokens, but a sequence needs 1, and a rank a multiple of {HCA}"
        )
    carried = embed(tokens, weights, config)
    for layer in weights.layers:
        carried = through_layer(carried, tokens, layer, config, ranks)
    return final_hidden(carried, weights.head)
