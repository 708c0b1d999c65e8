"""Bitwise and tolerance comparisons, which name the worst position."""

import numpy as np

BF16_ROUNDING = 2.0**-8


def wide(array):
    return np.asarray(array).astype(np.float64)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    bits = f"u{actual.itemsize}"
    wrong = [tuple(at) for at in np.argwhere(actual.view(bits) != expected.view(bits))[:1].tolist()]
    assert not wrong, f"at {wrong[0]}: {actual[wrong[0]]} for {expected[wrong[0]]}"


def assert_close(actual, expected, noise=1e-5):
    """Each element may be off by its own type's rounding, and by `noise` of the largest expected value."""
    assert actual.shape == expected.shape
    if expected.size == 0:
        return
    rounding = BF16_ROUNDING if actual.dtype.name == "bfloat16" else 0
    excess = abs(wide(actual) - expected) - rounding * abs(expected) - noise * abs(expected).max()
    worst = tuple(map(int, np.unravel_index(np.argmax(excess), excess.shape)))  # argmax finds NaN first.
    assert excess[worst] <= 0, (
        f"at {worst}: {actual[worst]} for {expected[worst]}, of at most {abs(expected).max()}"
    )


def assert_is_gradient(loss, inputs, gradients, generator):
    """Checks a reference's gradients against a central difference of its forward pass, input by input."""
    for i, gradient in enumerate(gradients):
        step = 1e-5 * generator.standard_normal(gradient.shape)
        up, down = (loss(*inputs[:i], inputs[i] + move, *inputs[i + 1 :]) for move in (step, -step))
        np.testing.assert_allclose((up - down) / 2, (gradient * step).sum(), rtol=1e-5)
