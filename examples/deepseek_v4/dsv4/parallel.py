"""Context parallelism: each rank owns the same number of consecutive tokens of one sequence."""

from typing import Any

import torch
from torch import Tensor, distributed

from .autograd import Context, Function


class Ranks:
    """The exchanges within a process group. Every rank makes the same calls in the same order."""

    def __init__(self, group: Any = None) -> None:  # noqa: ANN401
        self.group = group or distributed.group.WORLD
        self.rank: int = distributed.get_rank(group)
        self.size: int = distributed.get_world_size(group)

    def shift(self, x: Tensor, step: int) -> Tensor:
        """Sends `x` to the rank `step` further on. Returns what arrives, or zeros at the end of the line."""
        sent = self._staged(x)
        received = torch.zeros_like(sent)
        moves = [(distributed.isend, sent, self.rank + step), (distributed.irecv, received, self.rank - step)]
        transfers = [
            distributed.P2POp(move, tensor, distributed.get_global_rank(self.group, peer), self.group)
            for move, tensor, peer in moves
            if 0 <= peer < self.size
        ]
        for request in distributed.batch_isend_irecv(transfers) if transfers else []:
            request.wait()
        return received.to(x.device)

    def gather(self, x: Tensor) -> Tensor:
        """All ranks' rows, in rank order."""
        own = self._staged(x)
        whole = own.new_empty(self.size * len(x), *x.shape[1:])
        distributed.all_gather_into_tensor(whole, own, self.group)
        return whole.to(x.device)

    def scatter_sum(self, x: Tensor) -> Tensor:
        """This rank's rows of the sum over all ranks, which is taken in fp32."""
        whole = self._staged(x.float())
        own = whole.new_empty(len(x) // self.size, *x.shape[1:])
        distributed.reduce_scatter_tensor(own, whole, group=self.group)
        return own.to(x)

    def sum(self, x: Tensor) -> Tensor:
        total = self._staged(x).clone()
        distributed.all_reduce(total, group=self.group)
        return total.to(x.device)

    def _staged(self, x: Tensor) -> Tensor:
        """gloo sends from host memory only."""
        return (x.cpu() if distributed.get_backend(self.group) == "gloo" else x).contiguous()


class _WithBoundary(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, x: Tensor, rows: int, ranks: Ranks) -> Tensor:
        ctx.rows, ctx.ranks = rows, ranks
        return torch.cat([ranks.shift(x[-rows:], 1), x])

    @staticmethod
    def backward(ctx: Context, d_joined: Tensor) -> tuple[Tensor, None, None]:
        d_x = d_joined[ctx.rows :].clone()
        d_x[-ctx.rows :] += ctx.ranks.shift(d_joined[: ctx.rows], -1)
        return d_x, None, None


class _Gathered(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, pool: Tensor, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        return ranks.gather(pool)

    @staticmethod
    def backward(ctx: Context, d_whole: Tensor) -> tuple[Tensor, None]:
        return ctx.ranks.scatter_sum(d_whole), None


def with_boundary(x: Tensor, rows: int, ranks: Ranks | None) -> Tensor:
    """The last `rows` rows of the rank before, or zeros on the first rank, and then `x`."""
    if ranks is None:
        return torch.cat([x.new_zeros(rows, x.shape[1]), x])
    return _WithBoundary.apply(x, rows, ranks)


def gathered(pool: Tensor, ranks: Ranks | None) -> Tensor:
    return pool if ranks is None else _Gathered.apply(pool, ranks)
