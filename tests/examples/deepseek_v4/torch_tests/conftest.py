"""These tests run on the GPU, and on the CPU harness wherever PyTorch is installed."""

import pytest
from kernel_builds import built
from kernel_devices import needs_gpu

torch = pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture(params=["cpu64", pytest.param("cuda", marks=needs_gpu)])
def place(request):
    """The torch.device, with its kernels built."""
    built(request.param)
    torch.manual_seed(0)
    return torch.device(request.param.removesuffix("64"))
