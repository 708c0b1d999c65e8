"""One token's step through the model, with the forks and joins of SGLang's DeepSeek-V4 decode.

The hyper-connections are V4.1's, whose statistics run beside a whole sublayer. The attention is V4's.
Its last projection keeps int8 weights, which every layer expands into the same scratch buffer.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import Enum

import torch
from torch import Tensor

from . import blocks, ops
from .cache import LayerCache, Places
from .config import HCA, WINDOW, Config
from .products import at_once
from .weights import Attention, Experts, Site, Weights


class Order(Enum):
    """When side work is recorded. All three give the same nodes and edges."""

    EARLY = "early"  # right after its fork
    QUANTIZE_LATE = "quantize-late"  # the quantisation right before its join
    LATE = "late"  # the statistics too


@dataclass(frozen=True)
class Branch:
    """A side stream. Without one, its work stays on the current stream."""

    stream: torch.cuda.Stream | None

    def fork(self) -> None:
        if self.stream is not None:
            self.stream.wait_stream(torch.cuda.current_stream())

    def join(self) -> None:
        if self.stream is not None:
            torch.cuda.current_stream().wait_stream(self.stream)

    def work(self) -> AbstractContextManager[object]:
        return nullcontext() if self.stream is None else torch.cuda.stream(self.stream)


class Branches:
    def __init__(self, side_streams: bool) -> None:
        made = (Branch(torch.cuda.Stream() if side_streams else None) for _ in range(6))
        self.statistics, self.quantize, self.shared, self.kv, self.compressor, self.indexer = made


def to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Codes, and a scale for every 32."""
    runs = weight.float().unflatten(1, (-1, 32))
    scales = runs.abs().amax(2).clamp(min=1e-30) / 127
    return (runs / scales[..., None]).round().flatten(1).to(torch.int8), scales


class Decoder:
    """Decodes one sequence. `step` reads `token` and `position` on the device, so it can be captured.

    PyTorch may reuse a tensor's memory once its last name is gone, even if another stream still reads it.
    So each tensor that a branch reads keeps a name until that branch's join.
    """

    def __init__(self, weights: Weights, config: Config, capacity: int) -> None:
        if not config.pre_from_previous:
            raise ValueError("the statistics run beside their sublayer, which needs pre_from_previous")
        if capacity <= 0 or capacity % HCA != 0:
            raise ValueError(f"the capacity is {capacity}, but must be a positive multiple of {HCA}")
        self.weights, self.config, self.capacity = weights, config, capacity
        self.order = Order.EARLY
        self.branches = Branches(side_streams=False)
        # The defect that inlane repairs: the expansion goes to the default stream.
        self.forget_stream = False
        self.token, self.position = (weights.embedding.new_zeros(1, dtype=torch.int32) for _ in range(2))
        self.caches = [LayerCache(layer.attention, capacity) for layer in weights.layers]
        self.outputs = [to_int8(layer.attention.output) for layer in weights.layers]
        self.scratch = torch.zeros_like(self.outputs[0][0], dtype=torch.bfloat16)

    def feed(self, token: int, position: int) -> None:
        if not 0 <= token < self.config.vocabulary:
            raise ValueError(f"token {token} is outside the vocabulary of {self.config.vocabulary}")
        if not 0 <= position < self.capacity:
            raise ValueError(f"position {position} is outside the capacity of {self.capacity}")
        self.token.fill_(token)
        self.position.fill_(position)

    def step(self) -> Tensor:
        """The final hidden state of the token that was fed."""
        places = {
            ratio: Places(self.position, ratio, self.capacity) for ratio in sorted({*self.config.ratios})
        }
        state, pre = blocks.first_state(self.weights.embedding.index_select(0, self.token))
        for layer, cache, output in zip(self.weights.layers, self.caches, self.outputs, strict=True):
            x, early = self._enter(state, pre, layer.attention_site)
            y = self._attention(x, layer.attention, cache, places[layer.attention.ratio], output)
            state, pre = self._leave(state, y, layer.attention_site, early)
            x, early = self._enter(state, pre, layer.experts_site)
            y = self._experts(x, layer.experts)
            state, pre = self._leave(state, y, layer.experts_site, early)
        return ops.mhc_combine(state, pre, self.weights.head.gain)

    def _statistics(self, state: Tensor, site: Site) -> tuple[Tensor, ...]:
        with self.branches.statistics.work():
            return ops.mhc_coefficients(state, site.mix, site.bias, site.scale)

    def _enter(self, state: Tensor, pre: Tensor, site: Site) -> tuple[Tensor, tuple[Tensor, ...] | None]:
        """A sublayer's input, and the site's statistics if they are recorded early."""
        x = ops.mhc_combine(state, pre, site.gain)
        self.branches.statistics.fork()
        return x, None if self.order is Order.LATE else self._statistics(state, site)

    def _leave(
        self, state: Tensor, y: Tensor, site: Site, early: tuple[Tensor, ...] | None
    ) -> tuple[Tensor, Tensor]:
        pre, post, comb = early or self._statistics(state, site)
        self.branches.statistics.join()
        return ops.mhc_post(state, y, post, comb), pre

    def _attention(
        self, x: Tensor, w: Attention, cache: LayerCache, places: Places, output: tuple[Tensor, Tensor]
    ) -> Tensor:
        b = self.branches
        used = [b.kv, *([b.compressor] if cache.pool else []), *([b.indexer] if cache.keys else [])]
        for branch in used:
            branch.fork()
        raw_latent, raw_kv = blocks.latent_and_kv(x, w, at_once)
        b.kv.fork()
        latent = ops.rms_norm(raw_latent, w.latent_gain, None)
        indices = places.indices
        if w.indexer and cache.keys:
            with b.indexer.work():
                cache.keys.add(x, places)
            b.indexer.fork()  # Only its queries wait for the latent.
            with b.indexer.work():
                q, weights = blocks.indexer_queries(x, latent, w.indexer, places.angles, at_once)
                keys, count = cache.keys.rows, self.config.indexer_top_k
                _, chosen = ops.indexer_top_k(q, keys, weights, count, 0, self.position, chunk=len(keys))
                indices = torch.cat([indices, torch.where(chosen >= 0, chosen + WINDOW, chosen)], 1)
        with b.kv.work():
            cache.kv.index_copy_(0, places.window_row, ops.rms_norm(raw_kv, w.kv_gain, places.angles))
        if cache.pool:
            with b.compressor.work():
                cache.pool.add(x, places)
        q = blocks.queries(latent, w, places.angles, at_once)
        for branch in used:
            branch.join()

        attended, _ = ops.sparse_mla(q, cache.kv, indices, w.sink)
        grouped = blocks.group_outputs(attended, w, places.angles, at_once)
        ops.launch("int8_expand", *output, self.scratch, stream=0 if self.forget_stream else None)
        return at_once(grouped, self.scratch)

    def _experts(self, x: Tensor, w: Experts) -> Tensor:
        b = self.branches

        def quantize() -> tuple[Tensor, Tensor]:
            with b.quantize.work():
                return ops.mxfp8_quantize(x)

        b.shared.fork()
        b.quantize.fork()
        early = quantize() if self.order is Order.EARLY else None
        chosen, weights = blocks.route(x, self.token, w, self.config.chosen_experts, at_once)
        codes, scales = early or quantize()
        b.quantize.join()
        routed = ops.routed_experts(codes, scales, chosen, weights, w.gate_up, w.down)
        with b.shared.work():
            shared = blocks.expert(x, w.shared_gate_up, w.shared_down, at_once)
        b.shared.join()
        return routed + shared
