"""Training at full depth, and at full length. These take minutes, and up to 40 GiB of a GPU."""

import re
import subprocess
import sys
from statistics import mean

import pytest
from dsv4.config import MODELS
from dsv4.peak_memory import optimizer_bytes
from kernel_builds import built
from kernel_devices import needs_gpu
from torch_checks import child_environment, python
from training_runs import logged, write_examples

pytestmark = needs_gpu


def test_43_layers_fine_tune_on_three_stages(train, tokenizer, tmp_path):
    train("--model", "narrow", "--steps", 0, "--save", tmp_path / "model")
    write_examples(tmp_path / "examples.jsonl", 100, 4092)
    torchrun = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 3 -m dsv4.train"
    settings = (
        "--pipeline-layout Et*14|t*15|t*14L --tokens 4096 --steps 100 --optimizer-offload 0.5 "
        "--learning-rate 3e-4 --warmup-steps 10"
    )
    files = "--model", tmp_path / "model", "--data", tmp_path / "examples.jsonl", "--tokenizer", tokenizer
    command = [sys.executable, *torchrun.split(), *settings.split(), *files]
    # The output is not held back, so that `pytest -s` shows each step as it ends.
    environment = child_environment(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="4")
    subprocess.run([*command, "--metrics", tmp_path / "metrics.jsonl"], env=environment, check=True)
    losses = logged(tmp_path)
    assert logged(tmp_path, "nan_steps") == [0] * 100
    # Each token has two successors. A loss well below ln 2 would mean that a token sees the next.
    assert 0.67 < mean(losses[-10:]) < mean(losses[:10]) / 2


def test_the_optimizers_memory_falls_with_the_offloaded_fraction():
    whole, *others = (optimizer_bytes(MODELS["narrow"], fraction) for fraction in (0, 0.25, 0.5, 1))
    assert [size / whole for size in others] == pytest.approx([0.75, 0.5, 0], abs=0.02)


def test_a_ranks_share_of_128k_tokens_stays_under_40_gib():
    built("cuda")
    output = python("-m", "dsv4.peak_memory", GLOO_SOCKET_IFNAME="lo")
    assert float(re.search(r"a training step at 131072 tokens: (\S+) GiB", output)[1]) < 40
