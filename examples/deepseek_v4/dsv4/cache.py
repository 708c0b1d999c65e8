"""What a decoder remembers of a sequence, and where a step's token goes in it.

Every address is computed on the device from the position, so one graph serves every step.
"""

import math

import torch
from torch import Tensor

from . import blocks, ops
from .config import CSA, HCA, HEAD_WIDTH, INDEXER_WIDTH, WINDOW
from .products import at_once
from .weights import Attention, Compressor


class Places:
    """The angles and rows that a position has in every layer of one ratio."""

    def __init__(self, position: Tensor, ratio: int, capacity: int) -> None:
        t = position.long()
        self.angles = blocks.rotary_angles(t, ratio)
        self.window_row = t % WINDOW
        window = t - torch.arange(WINDOW - 1, -1, -1, device=t.device)
        indices = (window % WINDOW).masked_fill(window < 0, -1)
        if ratio:
            self.pool_row = t // ratio
            self.pool_angles = blocks.rotary_angles(self.pool_row * ratio, ratio)
            slots = 2 * CSA if ratio == CSA else HCA
            self.slot = t % slots
            self.slots_in_order = ((self.pool_row + 1) * ratio + torch.arange(slots, device=t.device)) % slots
        if ratio == HCA:
            rows = torch.arange(capacity // HCA, device=t.device)
            indices = torch.cat([indices, (rows + WINDOW).masked_fill(rows >= (t + 1) // HCA, -1)])
        self.indices = indices.int()[None]


class Pool:
    """A compressor's rows, and a ring of the tokens that the open row reads."""

    def __init__(self, w: Compressor, rows: Tensor) -> None:
        self.w, self.rows = w, rows
        self.values = rows.new_zeros(2 * CSA if len(w.bias) == CSA else HCA, len(w.values))
        self.logits = torch.full_like(self.values, -math.inf)

    def add(self, x: Tensor, places: Places) -> None:
        """Writes the open row at every step. No index list names it before its last token has arrived."""
        self.values.index_copy_(0, places.slot, at_once(x, self.w.values))
        self.logits.index_copy_(0, places.slot, at_once(x, self.w.logits))
        values, logits = (ring.index_select(0, places.slots_in_order) for ring in (self.values, self.logits))
        row = ops.compress(values, logits, self.w.bias)[-1:]
        self.rows.index_copy_(0, places.pool_row, ops.rms_norm(row, self.w.gain, places.pool_angles))


class LayerCache:
    def __init__(self, w: Attention, capacity: int) -> None:
        rows = capacity // w.ratio if w.ratio else 0
        # A ring of the window's rows, and then the pool.
        self.kv = w.sink.new_zeros(WINDOW + rows, HEAD_WIDTH, dtype=torch.bfloat16)
        self.pool = Pool(w.compressor, self.kv[WINDOW:]) if w.compressor else None
        self.keys = Pool(w.indexer.compressor, self.kv.new_zeros(rows, INDEXER_WIDTH)) if w.indexer else None
