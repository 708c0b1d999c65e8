"""The indexer's scores and its streaming top-K against a full table and a stable sort."""

import numpy as np
from kernel_checks import assert_close, assert_same_bits, wide
from kernel_devices import Out, cases


def full_scores(queries, keys, weights, q_offset):
    scores = (wide(weights)[:, None] @ np.maximum(wide(queries) @ wide(keys).T, 0))[:, 0]
    seen = 4 * np.arange(len(keys)) + 3 <= np.arange(len(queries))[:, None] + q_offset
    return np.where(seen, scores, -np.inf)


def exact_problem(draw, queries, heads, keys):
    """Small integers: every sum is exact in fp32, and many scores tie."""
    shapes = [((queries, heads, 128), "bfloat16"), ((keys, 128), "bfloat16"), ((queries, heads), "float32")]
    return [draw.generator.integers(-2, 3, shape).astype(dtype) for shape, dtype in shapes]


def top_k(device, inputs, q_offset, position, chunk, count):
    rows = len(inputs[0])
    outputs = Out((rows, chunk), "float32"), Out((rows, count), "float32"), Out((rows, count), "int32")
    return device.run("indexer_top_k", *inputs, q_offset, position, *outputs)[1:]


@cases(
    "queries heads keys q_offset",
    [(9, 64, 3, 0), (5, 3, 70, 265), (2, 32, 1100, 4390), (14, 1, 5, -6), (3, 2, 9, 1 << 33), (0, 4, 4, 0)],
    [(259, 64, 1100, 4000), (1, 64, 16384, 65535)],
)
def test_scores(device, draw, queries, heads, keys, q_offset):
    inputs = draw(queries, heads, 128), draw(keys, 128), draw(queries, heads, dtype="float32")
    found = device.run("indexer_scores", *inputs, q_offset, None, Out((queries, keys), "float32"))
    expected = full_scores(*inputs, q_offset)
    assert_same_bits(np.isneginf(found), np.isneginf(expected))
    assert_close(found[np.isfinite(expected)], expected[np.isfinite(expected)])


@cases(
    "queries heads keys q_offset chunk count",
    [
        (11, 2, 2, 0, 1, 4),
        (3, 2, 0, 0, 8, 4),
        (5, 3, 90, 340, 37, 20),
        (2, 1, 1300, 5190, 700, 512),
        (2, 2, 600, 1000, 512, 512),
    ],
    [(131, 64, 4096, 16200, 1024, 512), (1, 64, 16384, 65535, 16384, 512)],
)
def test_top_k_bit_for_bit(device, draw, queries, heads, keys, q_offset, chunk, count):
    inputs = exact_problem(draw, queries, heads, keys)
    table = np.pad(full_scores(*inputs, q_offset), [(0, 0), (0, count)], constant_values=-np.inf)
    order = np.argsort(-table, kind="stable")[:, :count]
    best = np.take_along_axis(table, order, 1)
    scores, indices = top_k(device, inputs, q_offset, None, chunk, count)
    assert_same_bits(indices, np.where(best == -np.inf, -1, order).astype(np.int32))
    np.testing.assert_array_equal(scores, best)


@cases()
def test_neither_the_chunk_nor_a_position_on_the_device_changes_the_result(device, draw):
    inputs = draw(3, 5, 128), draw(150, 128), draw(3, 5, dtype="float32")
    expected = top_k(device, inputs, 500, None, 150, 40)
    for variant in [(500, None, 33), (-20, np.int32([520]), 64)]:
        for found, wanted in zip(top_k(device, inputs, *variant, 40), expected, strict=True):
            assert_same_bits(found, wanted)
