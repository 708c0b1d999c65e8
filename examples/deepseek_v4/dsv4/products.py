"""Dense products x Wᵀ, with x [..., T, in] and W [..., out, in].

A BLAS library picks its algorithm, and so its order of summation, by the number of rows. A last bit that
differs can change a token's experts or keys some layers later, which moves that token by far more.
"""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from .autograd import Context, Function

Product = Callable[[Tensor, Tensor], Tensor]

BLOCK_ROWS = 512


def at_once(x: Tensor, weight: Tensor) -> Tensor:
    """For a number of rows that never changes."""
    return x @ weight.to(x.dtype).mT


def in_blocks(x: Tensor, weight: Tensor) -> Tensor:
    """The library sees one shape only, so a token gets the same bits on any number of ranks."""
    return _InBlocks.apply(x, weight.to(x.dtype))


class _InBlocks(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = x.new_empty(*x.shape[:-1], weight.shape[-2])
        for block, target in zip(x.split(BLOCK_ROWS, -2), out.split(BLOCK_ROWS, -2), strict=True):
            rows = block.shape[-2]
            # The library looks at strides too.
            padded = functional.pad(block, (0, 0, 0, BLOCK_ROWS - rows)).contiguous()
            target.copy_(at_once(padded, weight)[..., :rows, :])
        return out

    @staticmethod
    def backward(ctx: Context, d_out: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """No choice depends on a gradient, so these need no blocks."""
        x, weight = ctx.saved_tensors
        needs_x, needs_weight = ctx.needs_input_grad
        return d_out @ weight if needs_x else None, d_out.mT @ x if needs_weight else None
