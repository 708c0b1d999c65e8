"""Context parallelism under torchrun. The ranks use the GPU if there is one, and else the CPU harness."""

import json
import math
import re
from pathlib import Path
from statistics import mean

import pytest
import torch
from dsv4 import model
from dsv4.config import SMALL
from dsv4.peak_memory import LastRankAlone, indexer_bytes
from dsv4.weights import random_weights
from kernel_builds import built
from kernel_devices import has_gpu, needs_gpu
from torch_checks import python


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


def test_2_4_and_8_ranks_match_one():
    assert [run["ranks"] for run in matching_runs(8)] == [1, 2, 4, 8]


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


def test_a_share_that_splits_a_group_is_refused(place):
    tokens = torch.zeros(130, dtype=torch.int32, device=place)
    with pytest.raises(ValueError, match=r"there are 130 tokens, but .* a rank a multiple of 128"):
        model.forward(tokens, random_weights(SMALL, place), SMALL, LastRankAlone(2))
