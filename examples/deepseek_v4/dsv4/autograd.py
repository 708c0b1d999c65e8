"""Differentiable forms of ops.py.

The compressors, sparse MLA and the rotary map have backward kernels. The others run their kernel forward, and
differentiate their plain reference.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import ops, reference

# Without PyTorch installed, a type checker sees Any here.
Function: Any = torch.autograd.Function
Context = Any
Formula = Callable[..., Tensor | tuple[Tensor, ...]]


class _ReferenceGradient(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, kernel: Formula, formula: Formula, *inputs: Tensor | None) -> object:
        ctx.formula = formula
        ctx.save_for_backward(*inputs)
        return kernel(*inputs)

    @staticmethod
    def backward(ctx: Context, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[2:]
        inputs = [
            x.detach().requires_grad_() if need else x
            for x, need in zip(ctx.saved_tensors, needed, strict=True)
        ]
        with torch.enable_grad():
            outputs = ctx.formula(*inputs)
        leaves = [x for x, need in zip(inputs, needed, strict=True) if need]
        gradients = iter(torch.autograd.grad(outputs, leaves, d_outputs))
        return None, None, *(next(gradients) if need else None for need in needed)


class _Rotary(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, x: Tensor, angles: Tensor, inverse: bool) -> Tensor:
        ctx.inverse = inverse
        ctx.save_for_backward(angles)
        return ops.rotary(x, angles, inverse)

    @staticmethod
    def backward(ctx: Context, d_out: Tensor) -> tuple[Tensor, None, None]:
        return ops.rotary(_dense(d_out), ctx.saved_tensors[0], not ctx.inverse), None, None


class _Compress(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, values: Tensor, logits: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(values, logits, bias)
        return ops.compress(values, logits, bias)

    @staticmethod
    def backward(ctx: Context, d_pool: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, logits, bias = ctx.saved_tensors
        return ops.compress_backward(values, logits, bias, _dense(d_pool))


class _SparseMla(Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Context, q: Tensor, kv: Tensor, indices: Tensor, sink: Tensor) -> Tensor:
        out, log_sum = ops.sparse_mla(q, kv, indices, sink)
        ctx.save_for_backward(q, kv, indices, sink, out, log_sum)
        return out

    @staticmethod
    def backward(ctx: Context, d_out: Tensor) -> tuple[Tensor, Tensor, None, Tensor]:
        q, kv, indices, sink, out, log_sum = ctx.saved_tensors
        d_q, d_kv, d_sink = ops.sparse_mla_backward(q, kv, indices, sink, out, log_sum, _dense(d_out))
        return d_q, d_kv, None, d_sink


def _dense(gradient: Tensor) -> Tensor:
    """Autograd may pass any view, where a kernel needs contiguous and aligned memory."""
    return gradient.contiguous() if gradient.data_ptr() % 16 == 0 else gradient.contiguous().clone()


def router_weights(weights: Tensor, logits: Tensor, experts: Tensor) -> Tensor:
    """The weights that a router kernel gave, as a function of its logits."""
    return _ReferenceGradient.apply(lambda *_: weights, reference.router_weights, logits, experts)


mhc_coefficients = partial(_ReferenceGradient.apply, ops.mhc_coefficients, reference.mhc_coefficients)
mhc_head = partial(_ReferenceGradient.apply, ops.mhc_head, reference.mhc_head)
mhc_combine = partial(_ReferenceGradient.apply, ops.mhc_combine, reference.mhc_combine)
mhc_post = partial(_ReferenceGradient.apply, ops.mhc_post, reference.mhc_post)
rms_norm = partial(_ReferenceGradient.apply, ops.rms_norm, reference.rms_norm)
swiglu = partial(_ReferenceGradient.apply, ops.swiglu, reference.swiglu)
rotary = _Rotary.apply
compress = _Compress.apply
sparse_mla = _SparseMla.apply
