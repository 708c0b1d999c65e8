"""The tensor functions against plain PyTorch in fp32, and their gradients against autograd."""

from dataclasses import replace

import pytest
import torch
from dsv4 import autograd, blocks, ops, products, reference
from dsv4.config import SMALL, Config
from dsv4.workloads import workloads
from torch_checks import assert_near


def widened(values):
    return [v.float() if isinstance(v, torch.Tensor) and v.is_floating_point() else v for v in values]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("name", workloads(0, torch.device("cpu"), SMALL))
def test_the_benchmarks_workloads(place, name):
    tokens, config = (4096, Config()) if place.type == "cuda" else (256, replace(SMALL, experts=16))
    workload = workloads(tokens, place, config)[name]
    arguments = workload.arguments()
    found = as_tuple(getattr(ops, workload.function)(*arguments))
    expected = as_tuple(getattr(reference, workload.function)(*widened(arguments)))
    for actual, wanted in zip(found, expected, strict=True):
        if name in ("mxfp8_quantize", "int8_expand"):
            assert torch.equal(actual, wanted)
        elif actual.is_floating_point():
            assert torch.equal(actual.isneginf(), wanted.isneginf())
            assert_near(*(x.masked_fill(x.isneginf(), 0) for x in (actual, wanted)))
        else:  # Scores within rounding of each other may swap.
            assert (actual != wanted).float().mean() < 1e-3
    again = as_tuple(getattr(ops, workload.function)(*arguments))
    assert all(map(torch.equal, found, again))
    del found, expected, again
    torch.cuda.empty_cache()


def assert_same_gradients(function, formula, inputs):
    def gradients(function, inputs):
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        out = function(*leaves)
        d_out = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(out)
        return torch.autograd.grad(out, [x for x in leaves if x.requires_grad], d_out)

    for actual, wanted in zip(gradients(function, inputs), gradients(formula, widened(inputs)), strict=True):
        assert_near(actual, wanted, 1e-2)


@pytest.mark.parametrize(("ratio", "columns"), [(4, 1024), (4, 256), (128, 512)])
def test_compressor_gradients(place, ratio, columns):
    values, logits = torch.randn(2, 391, columns, device=place).bfloat16()
    inputs = values, logits, torch.randn(ratio, columns, device=place)
    assert_same_gradients(autograd.compress, reference.compress, inputs)


def test_sparse_mla_gradients(place):
    tokens = 300 if place.type == "cuda" else 3
    q, kv = (torch.randn(*shape, 512, device=place).bfloat16() for shape in [(tokens, 64), (900,)])
    indices = torch.randint(-200, 900, (tokens, 640), dtype=torch.int32, device=place).clamp(min=-1)
    inputs = q, kv, indices, torch.randn(64, device=place) + 5
    assert_same_gradients(autograd.sparse_mla, lambda *x: reference.sparse_mla(*x)[0], inputs)


@pytest.mark.parametrize("inverse", [False, True])
def test_rotary_gradients(place, inverse):
    angles = blocks.rotary_angles(torch.arange(9, device=place) * 100, 4)
    inputs = [torch.randn(9, 3, 128, device=place).bfloat16()]
    functions = (lambda x, f=f: f(x, angles, inverse) for f in (autograd.rotary, reference.rotary))
    assert_same_gradients(*functions, inputs)


@pytest.mark.parametrize("groups", [(), (2,)])
def test_the_gradients_of_a_product_in_blocks(place, groups):
    inputs = [torch.randn(*groups, rows, 64, device=place).bfloat16() for rows in (1100, 24)]
    assert_near(products.in_blocks(*inputs), products.at_once(*widened(inputs)))
    assert_same_gradients(products.in_blocks, products.at_once, inputs)


@pytest.mark.parametrize(
    ("dtype", "outputs"),
    [(torch.float32, 4), (torch.float32, 256), (torch.bfloat16, 64), (torch.bfloat16, 1536)],
)
def test_a_product_in_blocks_gives_a_row_the_same_bits_in_any_batch(place, dtype, outputs):
    x, weight = (torch.randn(rows, 4096, device=place).to(dtype) for rows in (1100, outputs))
    whole = products.in_blocks(x, weight)
    for rows in (slice(0), slice(700, 701), slice(124, 256), slice(300, 1100)):
        assert torch.equal(products.in_blocks(x[rows], weight), whole[rows])


def test_bad_tensors_are_refused(place):
    x = torch.zeros(4, 64, dtype=torch.bfloat16, device=place)
    with pytest.raises(ValueError, match="swiglu: gate_up is not contiguous"):
        ops.swiglu(x[:, :32])
    with pytest.raises(ValueError, match="swiglu: gate_up is of type float16, but must be of type bfloat16"):
        ops.swiglu(x.half())
    with pytest.raises(ValueError, match="rms_norm: gain is on meta, not"):
        ops.rms_norm(x, torch.zeros(64, device="meta"), None)
    with pytest.raises(ValueError, match="a tensor is on meta"):
        ops.swiglu(x.to("meta"))
