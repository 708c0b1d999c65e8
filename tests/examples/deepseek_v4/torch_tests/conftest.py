"""These tests run on the GPU, and on the CPU harness wherever PyTorch is installed."""

import pytest
from kernel_builds import built
from kernel_devices import needs_gpu

torch = pytest.importorskip("torch", reason="needs PyTorch")
torch.set_num_threads(1)  # As in the child processes, whose bits some tests compare with this one's.


@pytest.fixture(params=["cpu64", pytest.param("cuda", marks=needs_gpu)])
def place(request):
    """The torch.device, with its kernels built."""
    built(request.param)
    torch.manual_seed(0)
    return torch.device(request.param.removesuffix("64"))


@pytest.fixture
def quick_attention(monkeypatch):
    """For a long test of the model around sparse MLA, on the CPU."""
    from quick_kernels import install, sparse_mla, sparse_mla_backward

    install(monkeypatch.setattr, [sparse_mla, sparse_mla_backward])


@pytest.fixture
def train(monkeypatch):
    """Runs dsv4.train's command line in this process, on the GPU if there is one."""
    import quick_kernels
    from dsv4.train import main

    built("cuda" if torch.cuda.is_available() else "cpu64")
    quick_kernels.install(monkeypatch.setattr)

    def run(*arguments):
        try:
            main([*map(str, arguments)])
        finally:
            if torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()

    return run


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    """Its folder."""
    from training_runs import write_tokenizer

    pytest.importorskip("transformers", minversion="5.15", reason="needs transformers")
    folder = tmp_path_factory.mktemp("tokenizer")
    write_tokenizer(folder)
    return folder


@pytest.fixture
def fine_tuning(tokenizer, tmp_path):
    """The options to train on five short examples."""
    from training_runs import write_examples

    write_examples(tmp_path / "examples.jsonl", 5, 16)
    return ["--data", tmp_path / "examples.jsonl", "--tokenizer", tokenizer, "--tokens", 16]
