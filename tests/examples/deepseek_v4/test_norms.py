"""RMS norms and the rotary map against complex arithmetic in float64."""

import numpy as np
from kernel_checks import assert_close, assert_same_bits, wide
from kernel_devices import Out, cases

SHAPES = cases(
    "tokens heads width",
    [(1, 1, 64), (7, 5, 128), (3, 3, 136), (3, 2, 512), (9, 1, 1024), (2, 1, 1032), (1, 2, 8192), (0, 2, 64)],
    [(67, 64, 512), (67, 64, 128), (1031, 1, 4096)],
)


def draw_angles(draw, tokens):
    phase = draw(tokens, 32, dtype="float32", scale=3)
    return np.stack([np.cos(phase), np.sin(phase)], -1)


def rotated(x, angles, inverse=False):
    turn = wide(angles).view(complex)[:, None, :, 0]
    pairs = x[..., -64:].copy().view(complex) * (turn.conj() if inverse else turn)
    return np.concatenate([x[..., :-64], pairs.view(float)], -1)


@SHAPES
def test_rms_norm(device, draw, tokens, heads, width):
    x = draw(tokens, heads, width, scale=0.002)  # Small enough for epsilon to matter.
    gain, angles = draw(width, dtype="float32"), draw_angles(draw, tokens)
    plain = wide(x) / np.sqrt((wide(x) ** 2).mean(-1, keepdims=True) + 1e-6)
    assert_close(device.run("rms_norm", x, None, None, 1e-6, Out(x.shape)), plain)
    assert_close(device.run("rms_norm", x, None, angles, 1e-6, Out(x.shape)), rotated(plain, angles))
    assert_close(
        device.run("rms_norm", x, gain, angles, 1e-6, x, returning=[4]), rotated(plain * gain, angles)
    )


@SHAPES
def test_rotary_and_its_inverse(device, draw, tokens, heads, width):
    x, angles = draw(tokens, heads, width), draw_angles(draw, tokens)
    for inverse in (False, True):
        out = device.run("rotary", x, angles, inverse, Out(x.shape))
        assert_close(out, rotated(wide(x), angles, inverse))
        assert_same_bits(out[..., :-64], x[..., :-64])
        assert_same_bits(device.run("rotary", x, angles, inverse, x, returning=[3]), out)
