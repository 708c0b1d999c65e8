"""MXFP8 and the int8 expansion, bit for bit against the conversions of ml_dtypes."""

import numpy as np
from kernel_checks import assert_same_bits, wide
from kernel_devices import Out, cases


def quantize(device, x, form="ocp"):
    tokens, width = x.shape
    return device.run("mxfp8_quantize", x, form, Out(x.shape, "uint8"), Out((tokens, width // 32), "uint8"))


def expected_mxfp8(x):
    blocks = wide(x).reshape(len(x), x.shape[1] // 32, 32)
    with np.errstate(divide="ignore"):
        exponent = np.clip(np.ceil(np.log2(abs(blocks).max(-1) / 448)) + 127, 0, 254)
    scaled = blocks * np.where(exponent == 0, 0, 2 ** (127 - exponent))[..., None]
    codes = np.clip(scaled, -448, 448).astype("float8_e4m3fn").view(np.uint8)
    return codes.reshape(x.shape), exponent.astype(np.uint8)


def assert_quantized(device, x):
    for actual, expected in zip(quantize(device, x), expected_mxfp8(x), strict=True):
        assert_same_bits(actual, expected)


def positive_values():
    return np.arange(0x7F80, dtype=np.uint16).view("bfloat16")


@cases("tokens width", [(1, 32), (5, 96), (3, 4128), (0, 32)], [(1, 4096), (1031, 4096), (8, 5120)])
def test_mxfp8(device, draw, tokens, width):
    assert_quantized(device, (draw(tokens, width) * np.exp(draw(tokens, width, scale=3))).astype("bfloat16"))


@cases()
def test_every_finite_value_as_a_blocks_largest(device, draw):
    x = positive_values()[:, None] * draw.generator.uniform(-1, 1, (0x7F80, 32))
    x[np.arange(len(x)), np.arange(len(x)) % 32] = positive_values()
    assert_quantized(device, x.astype("bfloat16"))


@cases()
def test_every_value_in_range_as_a_code(device):
    values = positive_values()[positive_values() <= 448]
    x = np.resize(np.concatenate([values, -values]), (1200, 32))
    assert_quantized(device, np.insert(x.reshape(-1, 16), [0] * 16, 448, axis=1))


@cases()
def test_known_blocks(device):
    x = np.zeros((3, 32), "bfloat16")
    x[:, :3] = [(1, 0.3, -0.001), (448, 17, 19), (450, -1, 0.001)]
    codes, scales = quantize(device, x)
    assert scales.ravel().tolist() == [119, 127, 128]
    assert codes[:, :3].tobytes().hex(" ", 3) == "786aa8 7e585a 76b000"


@cases()
def test_fnuz_decodes_to_the_same_values(device, draw):
    x = (draw(9, 64) * np.exp(draw(9, 64, scale=5))).astype("bfloat16")
    (ocp, ocp_scales), (fnuz, fnuz_scales) = quantize(device, x), quantize(device, x, "fnuz")
    assert (ocp == 0x80).any(), "the input must give -0, which FNUZ would read as NaN"
    np.testing.assert_array_equal(
        wide(fnuz.view("float8_e4m3fnuz")) * 2 ** wide(fnuz_scales).repeat(32, 1),
        wide(ocp.view("float8_e4m3fn")) * 2 ** wide(ocp_scales).repeat(32, 1),
    )


@cases("form", [("ocp",), ("fnuz",)])
def test_a_block_that_is_not_finite_gets_the_nan_scale(device, draw, form):
    x = draw(1, 96)
    x[0, [5, 90]] = np.nan, -np.inf
    codes, scales = quantize(device, x, form)
    assert (scales[0] == 255).tolist() == [True, False, True]
    assert codes.reshape(3, 32).any(1).tolist() == [False, True, False]


@cases("rows width", [(1, 32), (7, 96), (3, 2752), (0, 32)], [(320, 10240), (10240, 320), (4, 10240)])
def test_int8_expansion(device, draw, rows, width):
    codes = draw.generator.integers(-127, 128, (rows, width), np.int8)
    scales = draw(rows, width // 32, dtype="float32")
    expected = (scales.repeat(32, 1) * codes).astype("bfloat16")
    assert_same_bits(device.run("int8_expand", codes, scales, Out(codes.shape)), expected)
