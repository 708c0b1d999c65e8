"""The hyper-connection kernels against their formulas in float64."""

import numpy as np
from kernel_checks import assert_close, assert_same_bits, wide
from kernel_devices import Out, cases

EPSILON = 1e-6
# A hidden size of 80 or 7168 makes a slice longer than the weights that a block holds.
SHAPES = cases(
    "tokens hidden",
    [(1, 16), (5, 48), (131, 64), (3, 80), (2, 1280), (0, 64)],
    [(1, 4096), (517, 4096), (9, 5120), (1300, 7168)],
)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def sinkhorn(logits):
    c = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True) + EPSILON
    for axis in [-2] + [-1, -2] * 19:
        c = c / (c.sum(axis, keepdims=True) + EPSILON)
    return c


def partial(device, state, mix):
    slices = device.library.mhc_slices(mix.shape[1])
    tokens = len(state)
    outputs = Out((slices, tokens, len(mix)), "float32"), Out((slices, tokens), "float32")
    return device.run("mhc_partial", state, mix, *outputs)


def coefficients(device, state, mix, bias, scale):
    tokens = len(state)
    outputs = (Out((tokens, *shape), "float32") for shape in [(4,), (4,), (4, 4)])
    return device.run(
        "mhc_reduce", *partial(device, state, mix), bias, scale, mix.shape[1], EPSILON, *outputs
    )


def site(draw, hidden, outputs=24):
    mix = draw(outputs, 4 * hidden, dtype="float32", scale=(4 * hidden) ** -0.5)
    return mix, draw(outputs, dtype="float32"), np.float32([0.7, -1.1, 1.9])


def statistics(state, mix):
    x = wide(state).reshape(len(state), mix.shape[1])
    return x @ wide(mix).T / np.sqrt((x**2).mean(-1, keepdims=True) + EPSILON)


@cases()
def test_slice_counts(device):
    assert [device.library.mhc_slices(4 * hidden) for hidden in (4096, 5120, 48, 640)] == [64, 80, 1, 40]


@SHAPES
def test_partial_sums_keep_the_precision_of_fp32(device, draw, tokens, hidden):
    state, (mix, _, _) = draw(tokens, 4, hidden), site(draw, hidden)
    dots, squares = partial(device, state, mix)
    slices = len(dots)
    x = wide(state).reshape(tokens, slices, 4 * hidden // slices).transpose(1, 0, 2)
    assert_close(dots, x @ wide(mix).reshape(24, slices, -1).transpose(1, 2, 0), noise=3e-6)
    assert_close(squares, (x**2).sum(-1))


@SHAPES
def test_coefficients(device, draw, tokens, hidden):
    state, (mix, bias, scale) = draw(tokens, 4, hidden, scale=3), site(draw, hidden)
    pre, post, comb = coefficients(device, state, mix, bias, scale)
    logits = statistics(state, mix) * np.repeat(scale, [4, 4, 16]) + bias
    assert_close(pre, sigmoid(logits[:, :4]) + EPSILON)
    assert_close(post, 2 * sigmoid(logits[:, 4:8]))
    assert_close(comb, sinkhorn(logits[:, 8:].reshape(-1, 4, 4)))


@cases()
def test_sinkhorn_of_a_known_matrix_and_a_zero_state(device, draw):
    mix, bias, scale = site(draw, 16)
    bias[8:] = np.arange(16) ** 2 % 7 / 2
    _, _, [comb] = coefficients(device, draw(1, 4, 16, scale=0), mix, bias, scale)
    rows = [[0.066009, 0.079135, 0.546028, 0.308827], [0.588996, 0.095564, 0.089239, 0.226200]]
    assert_close(comb[[0, 3]], np.array(rows))


@cases()
def test_sinkhorn_of_matrices_that_are_almost_all_floor(device, draw):
    state, (mix, bias, scale) = draw(20, 4, 16, scale=0), site(draw, 16)
    for logits in (60 * np.eye(4)[[0, 0, 0, 0]], 60 * np.eye(4)[[0, 0, 1, 3]], 60 * np.tri(4)):
        bias[8:] = logits.flat
        assert_close(coefficients(device, state, mix, bias, scale)[2][-1], sinkhorn(logits))


# In the larger batches a block takes several tiles of tokens.
@cases("tokens hidden", [(140, 64), (390, 1280)], [(1100, 4096)])
def test_a_token_gets_the_same_bits_in_any_batch(device, draw, tokens, hidden):
    state, weights = draw(tokens, 4, hidden), site(draw, hidden)
    together, alone = coefficients(device, state, *weights), coefficients(device, state[-3:-2], *weights)
    for batch, single in zip(together, alone, strict=True):
        assert_same_bits(batch[-3:-2], single)


@SHAPES
def test_head(device, draw, tokens, hidden):
    state, (mix, bias, scale) = draw(tokens, 4, hidden), site(draw, hidden, 4)
    sums = partial(device, state, mix)
    pre = device.run(
        "mhc_reduce_head", *sums, bias, scale[:1], 4 * hidden, EPSILON, Out((tokens, 4), "float32")
    )
    assert_close(pre, sigmoid(scale[0] * statistics(state, mix) + bias) + EPSILON)


@SHAPES
def test_combine_rounds_before_its_norm(device, draw, tokens, hidden):
    # Sums of these are exact in fp32, so the reference rounds the same values.
    state = (np.round(draw(tokens, 4, hidden, dtype="float32") * 32) / 32).astype("bfloat16")
    pre = np.round(draw(tokens, 4, dtype="float32") * 256) / 256
    gain = draw(hidden, dtype="float32")
    out = device.run("mhc_combine", state, pre, gain, EPSILON, Out((tokens, hidden)))
    z = wide((pre[:, :, None] * wide(state)).sum(1).astype("bfloat16"))
    assert_close(out, gain * z / np.sqrt((z**2).mean(-1, keepdims=True) + EPSILON))


@SHAPES
def test_post_update_also_in_place(device, draw, tokens, hidden):
    state, y = draw(tokens, 4, hidden), draw(tokens, hidden)
    post, comb = draw(tokens, 4, dtype="float32"), draw(tokens, 4, 4, dtype="float32")
    out = device.run("mhc_post", state, y, post, comb, Out(state.shape))
    assert_close(out, post[:, :, None] * wide(y)[:, None] + wide(comb).transpose(0, 2, 1) @ wide(state))
    assert_same_bits(device.run("mhc_post", state, y, post, comb, state, returning=[4]), out)
