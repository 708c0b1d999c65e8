"""The routers and the clamped SwiGLU experts against their formulas in float64."""

import numpy as np
from kernel_checks import assert_close, assert_same_bits, wide
from kernel_devices import Out, cases

ROUTERS = cases(
    "tokens experts chosen",
    [(1, 1, 1), (5, 70, 6), (9, 257, 6), (3, 512, 32), (0, 8, 2)],
    [(301, 256, 6), (8, 384, 6)],
)


def choices(tokens, chosen):
    return Out((tokens, chosen), "int32"), Out((tokens, chosen), "float32")


def scores_of(logits):
    return np.sqrt(np.logaddexp(0, wide(logits)))


def weights_of(logits, experts):
    scores = np.take_along_axis(scores_of(logits), experts, 1)
    return 1.5 * scores / (scores.sum(1, keepdims=True) + 1e-20)


def activation(gate_up):
    gate, up = np.split(gate_up, 2, -1)
    gate = np.minimum(gate, 10)
    return gate / (1 + np.exp(-gate)) * np.clip(up, -10, 10)


@ROUTERS
def test_top_k(device, draw, tokens, experts, chosen):
    logits, bias = draw(tokens, experts, dtype="float32", scale=3), draw(experts, dtype="float32")
    found, weights = device.run("router_top_k", logits, bias, 1.5, *choices(tokens, chosen))
    assert_same_bits(found, np.argsort(-(scores_of(logits) + bias))[:, :chosen].astype(np.int32))
    assert_close(weights, weights_of(logits, found))


@cases()
def test_ties_go_to_the_lower_index_and_extreme_logits_keep_their_weights(device):
    logits = np.float32([[0] * 70, [-40] * 69 + [-38], [1000] * 69 + [4000]])
    found, weights = device.run("router_top_k", logits, np.zeros(70, np.float32), 1.5, *choices(3, 3))
    assert found.tolist() == [[0, 1, 2], [69, 0, 1], [69, 0, 1]]
    assert_close(weights, weights_of(logits, found))


@cases()
def test_the_best_experts_may_share_a_lane_or_be_nan(device, draw):
    logits = draw(2, 512, dtype="float32")
    logits[0, 5::64] = 10 + np.arange(8)
    logits[1, [300, 7]] = np.uint32([0xFFFFFFFF, 0x7FC00000]).view(np.float32)
    found, weights = device.run("router_top_k", logits, np.zeros(512, np.float32), 1.5, *choices(2, 6))
    assert found[0].tolist() == [453, 389, 325, 261, 197, 133]
    assert found[1, :2].tolist() == [7, 300] and np.isnan(weights[1]).all()


@ROUTERS
def test_hash(device, draw, tokens, experts, chosen):
    logits = draw(tokens, experts, dtype="float32", scale=3)
    table = draw.generator.integers(experts, size=(50, chosen), dtype=np.int32)
    ids = draw.generator.integers(50, size=tokens, dtype=np.int32)
    found, weights = device.run("router_hash", logits, ids, table, 1.5, *choices(tokens, chosen))
    assert_same_bits(found, table[ids])
    assert_close(weights, weights_of(logits, found))


@cases()
def test_a_token_outside_the_vocabulary_gets_no_expert(device, draw):
    ids, table = np.int32([-1, 3]), np.ones((3, 2), np.int32)
    found, weights = device.run("router_hash", draw(2, 4, dtype="float32"), ids, table, 1.5, *choices(2, 2))
    assert (found == -1).all() and (weights == 0).all()


@cases("tokens width", [(1, 8), (3, 2056), (0, 8)], [(1031, 2048), (8, 2304)])
def test_swiglu(device, draw, tokens, width):
    gate_up = draw(tokens, 2 * width, scale=8)
    assert_close(device.run("swiglu", gate_up, 10.0, Out((tokens, width))), activation(wide(gate_up)), 1e-7)


@cases(
    "tokens hidden width form",
    [(1, 32, 8, "ocp"), (3, 544, 24, "fnuz"), (2, 64, 520, "ocp"), (0, 32, 8, "ocp")],
    [(2, 4096, 2048, "ocp")],
)
def test_routed_experts(device, draw, tokens, hidden, width, form):
    codes = draw(tokens, hidden, dtype="float8_e4m3fn" if form == "ocp" else "float8_e4m3fnuz")
    scales = draw.generator.integers(125, 130, (tokens, hidden // 32), np.uint8)
    x = wide(codes) * 2 ** (wide(scales).repeat(32, 1) - 127)
    gate_up, down = draw(3, 2 * width, hidden, scale=4 * hidden**-0.5), draw(3, hidden, width)
    experts = np.int32([[2, 0, 1], [1, -1, 2], [3, 0, 0]])[:tokens]  # -1 and 3 do not exist.
    weights = draw(tokens, 3, dtype="float32")
    inputs = codes.view(np.uint8), scales, form, experts, weights, gate_up, down, 10.0
    inner, out = device.run("routed_experts", *inputs, Out((tokens, 3, width)), Out((tokens, hidden)))
    expected_inner, expected = np.zeros(inner.shape), np.zeros(out.shape)
    for token, choice in np.argwhere((experts >= 0) & (experts < 3)):
        expert = experts[token, choice]
        expected_inner[token, choice] = activation(wide(gate_up[expert]) @ x[token])
        expected[token] += weights[token, choice] * (wide(down[expert]) @ wide(inner[token, choice]))
    assert_close(inner, expected_inner)
    assert_close(out, expected)
