"""Context parallelism under torchrun. The ranks use the GPU if there is one, and else the CPU harness."""

import json
import math
import os
import re
import subprocess
from pathlib import Path
from statistics import mean

import pytest
import quick_kernels
import torch
from dsv4 import model
from dsv4.config import SMALL
from dsv4.grid import join_ranks
from dsv4.library import SOURCE
from dsv4.peak_memory import LastRankAlone, indexer_bytes, train_last_rank
from dsv4.weights import random_weights
from kernel_builds import built
from kernel_devices import has_gpu, needs_gpu
from torch_checks import python, torchrun_on_path


def torchrun(ranks, *arguments):
    built("cuda" if has_gpu() else "cpu64")
    options = "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", ranks
    return python("-m", "torch.distributed.run", *options, *arguments, GLOO_SOCKET_IFNAME="lo")


def matching_runs(ranks):
    output = torchrun(ranks, Path(__file__).parent / "programs" / "compare_ranks.py")
    runs = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for run in runs:
        assert len(run["errors"]) > 60
        assert run["errors"]["output"] == 0
        assert {name: error for name, error in run["errors"].items() if not error < 0.02} == {}
    return runs


def test_any_number_of_ranks_matches_one():
    counts = [1, 2, 4] if quick_kernels.WANTED else [1, 2, 4, 8]
    assert [run["ranks"] for run in matching_runs(counts[-1])] == counts


@needs_gpu
def test_a_rank_with_a_gpu_of_its_own_uses_nccl():
    assert [run["backend"] for run in matching_runs(1)] == ["nccl"]


@needs_gpu
@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_training_lowers_the_loss(ranks):
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", torchrun(ranks, "-m", "dsv4.train"))]
    assert len(losses) == 100 and all(map(math.isfinite, losses))
    # Each token has two successors. A loss well below ln 2 would mean that a token sees the next.
    assert losses[0] > 4
    assert 0.67 < mean(losses[-10:]) < 0.9


@needs_gpu
def test_indexer_memory_grows_with_the_sequence_and_not_its_square():
    built("cuda")
    assert indexer_bytes(131072) == pytest.approx(4 * indexer_bytes(32768), rel=0.05)


def test_the_script_for_long_sequences_splits_them_over_its_ranks(tmp_path):
    built("cuda" if has_gpu() else "cpu64")
    command = [SOURCE / "scripts" / "train_128k.sh", "--model", "small", "--steps", "0"]
    variables = {"PATH": torchrun_on_path(tmp_path), "RANKS_PER_NODE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert "pipeline 1 x data 1 x context 2; optimizer state not offloaded: up to 0.0 MiB" in output


def test_the_last_rank_alone_takes_a_whole_step(train):
    device = join_ranks("gloo")
    try:
        loss = train_last_rank(SMALL, device, 1024, recompute=True, offload=1)
    finally:
        torch.distributed.destroy_process_group()
    assert loss == pytest.approx(math.log(SMALL.vocabulary) + 0.5, abs=0.4)


def test_a_share_that_splits_a_group_is_refused(place):
    tokens = torch.zeros(130, dtype=torch.int32, device=place)
    with pytest.raises(ValueError, match=r"there are 130 tokens, but .* a rank a multiple of 128"):
        model.forward(tokens, random_weights(SMALL, place), SMALL, LastRankAlone(2))
