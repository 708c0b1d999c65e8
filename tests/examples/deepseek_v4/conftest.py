import sys
from pathlib import Path

import pytest

pytest.importorskip("ml_dtypes", reason="the kernels' tests need numpy and ml_dtypes")
HERE = Path(__file__).parent
sys.path[:0] = [str(HERE), str(HERE.parents[2] / "examples" / "deepseek_v4")]
pytest.register_assert_rewrite(
    "kernel_checks", "kernel_devices", "network_nodes", "torch_checks", "training_runs"
)


@pytest.fixture
def device(request):
    """Runs launchers on NumPy arrays. `kernel_devices.cases` names the target."""
    from kernel_devices import open_device

    return open_device(request.param)


@pytest.fixture
def draw():
    """Fresh normal values of a shape and type."""
    import numpy as np

    generator = np.random.default_rng(0)

    def normal(*shape, dtype="bfloat16", scale=1.0):
        return (scale * generator.standard_normal(shape, dtype=np.float32)).astype(dtype)

    normal.generator = generator
    return normal
