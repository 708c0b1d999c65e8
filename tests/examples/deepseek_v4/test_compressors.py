"""The CSA and HCA compressors against a row-by-row softmax in float64."""

import numpy as np
import pytest
from kernel_checks import assert_close, assert_is_gradient, assert_same_bits, wide
from kernel_devices import Out, cases

SHAPES = cases(
    "ratio tokens width",
    [(4, 4, 64), (4, 3, 64), (4, 0, 64), (4, 23, 192), (4, 530, 64), (128, 127, 64), (128, 700, 128)],
    [(4, 1030, 512), (4, 1030, 128), (128, 4100, 512)],
)


def slots(ratio, row, width):
    """The positions of a pool row's slots, as indices of shape [slots, width]."""
    tokens = np.arange(ratio * row, ratio * (row + 1))[:, None]
    if ratio == 128:
        return tokens, np.arange(width)[None]
    tokens = np.arange(max(4 * row - 4, 0), 4 * row + 4)[:, None]
    return tokens, np.arange(width) + width * (tokens >= 4 * row)


def reference(values, logits, bias, d_pool):
    ratio, (rows, width) = len(bias), d_pool.shape
    pool, d_values, d_logits, d_bias = (np.zeros(x.shape) for x in (d_pool, values, logits, bias))
    for row in range(rows):
        tokens, columns = slots(ratio, row, width)
        weights = np.exp(logits[tokens, columns] + bias[tokens % ratio, columns])
        weights /= weights.sum(0)
        pool[row] = (weights * values[tokens, columns]).sum(0)
        d_values[tokens, columns] = weights * d_pool[row]
        d_logits[tokens, columns] = weights * (values[tokens, columns] - pool[row]) * d_pool[row]
    np.add.at(d_bias, np.arange(len(logits)) % ratio, d_logits)
    return pool, d_values, d_logits, d_bias


def problem(draw, ratio, tokens, width, spread=2):
    columns = 2 * width if ratio == 4 else width
    bias = draw(ratio, columns, dtype="float32")
    return draw(tokens, columns), draw(tokens, columns, scale=spread), bias, draw(tokens // ratio, width)


@pytest.mark.parametrize("ratio", [4, 128])
def test_the_references_gradients(draw, ratio):
    *inputs, d_pool = map(wide, problem(draw, ratio, 2 * ratio + 1, 8))
    _, *gradients = reference(*inputs, d_pool)
    assert_is_gradient(
        lambda *x: (reference(*x, d_pool)[0] * d_pool).sum(), inputs, gradients, draw.generator
    )


@SHAPES
def test_forward_and_backward(device, draw, ratio, tokens, width):
    values, logits, bias, _ = inputs = problem(draw, ratio, tokens, width)
    pool, d_values, d_logits, d_bias = reference(*map(wide, inputs))
    assert_close(device.run("compress", values, logits, bias, Out(pool.shape)), pool)
    outputs = Out(values.shape), Out(values.shape), Out(bias.shape, "float32")
    found = device.run("compress_backward", *inputs, *outputs)
    assert_close(found[0], d_values)
    assert_close(found[1], d_logits)
    assert_close(found[2], d_bias, noise=5e-3)  # It adds up the rounded d_logits.


@cases("ratio", [(4,), (128,)])
def test_logits_beyond_the_range_of_exp(device, draw, ratio):
    inputs = problem(draw, ratio, 2 * ratio, 64, spread=100)
    pool = reference(*map(wide, inputs))[0]
    assert_close(device.run("compress", *inputs[:3], Out(pool.shape)), pool)


@cases("ratio", [(4,), (128,)])
def test_masked_tokens_add_nothing(device, draw, ratio):
    inputs = problem(draw, ratio, 3 * ratio, 64)
    inputs[1][ratio : ratio + ratio // 2] = -np.inf
    pool = reference(*map(wide, inputs))[0]
    assert_close(device.run("compress", *inputs[:3], Out(pool.shape)), pool)


@cases("ratio rows", [(4, 19), (128, 3)])
def test_a_row_gets_the_same_bits_in_any_batch(device, draw, ratio, rows):
    values, logits, bias, _ = problem(draw, ratio, rows * ratio, 64)
    together = device.run("compress", values, logits, bias, Out((rows, 64)))
    alone = device.run("compress", values[-2 * ratio :], logits[-2 * ratio :], bias, Out((2, 64)))
    assert_same_bits(together[-1], alone[-1])
