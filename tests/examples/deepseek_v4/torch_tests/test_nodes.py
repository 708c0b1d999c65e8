"""Training across nodes, against one process. Each node is a network namespace with a torchrun of its own."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from dsv4.checkpoints import latest
from dsv4.library import SOURCE
from network_nodes import FIRST_ADDRESS, Nodes
from torch_checks import torchrun_on_path
from training_runs import assert_same_tensors, first_gradients, logged, outputs, saved, write_examples

IN_TURN = Path(__file__).parent / "programs" / "train_in_turn.py"
# In bf16, sums over another split of the tokens round differently.
BF16, FP32 = 0.02, 1e-5


@pytest.fixture
def nodes(tmp_path, train):
    nodes = Nodes(tmp_path)
    yield nodes
    nodes.close()


def run_in_turn(nodes, count, ranks, *runs):
    def command(number):
        place = "--nnodes", count, "--node-rank", number, "--master-addr", FIRST_ADDRESS
        torchrun = sys.executable, "-m", "torch.distributed.run", *place, "--nproc-per-node", ranks
        return *torchrun, IN_TURN, json.dumps(runs, default=str)

    nodes.start(count, command)
    assert nodes.statuses() == [0] * count


def assert_same_log(found, expected, tolerance):
    for key in ("loss", "gradient_norm"):
        assert logged(found, key) == pytest.approx(logged(expected, key), rel=tolerance)


def test_two_nodes_with_all_three_axes_match_one_process(nodes, train, tmp_path):
    one, split, resumed = (tmp_path / name for name in ("one", "split", "resumed"))
    common = "--tokens", 256, "--batch", 2
    train(*common, "--steps", 1, *outputs(one))
    shutil.copytree(one, resumed)
    gradients = first_gradients(one)
    train(*common, "--steps", 2, *outputs(one))
    saving = "--recompute", "--optimizer-offload", 0.5
    run_in_turn(
        nodes,
        2,
        4,
        [
            *common,
            "--steps",
            1,
            "--pipeline-layout",
            "Et|t*3L",
            "--data-parallel",
            2,
            *saving,
            *outputs(split),
        ],
        [*common, "--steps", 2, "--pipeline-layout", "E(t|)*3tL", *outputs(resumed)],
    )
    assert re.findall(r"ranks: (.*);", nodes.output(0)) == [
        "pipeline 2 x data 2 x context 2",
        "pipeline 4 x data 1 x context 2",
    ]
    assert logged(split) == pytest.approx(logged(one)[:1], rel=FP32)
    assert_same_tensors(first_gradients(split), gradients, BF16)
    assert_same_log(resumed, one, 2e-3)
    assert_same_tensors(saved(resumed), saved(one), BF16)


def test_three_nodes_fine_tune_as_one_process_does(nodes, train, fine_tuning, tmp_path):
    from safetensors.torch import load_file

    def model(folder):
        return {name: x for file in folder.glob("*.safetensors") for name, x in load_file(file).items()}

    names = "one", "stages", "replicas", "one-v4.1", "stages-v4.1"
    one, stages, replicas, one_newer, stages_newer = (tmp_path / name for name in names)
    common = *fine_tuning, "--batch", 3
    newer = "--model", "small-v4.1", "--tokens", 16, "--steps", 1
    train(*common, "--steps", 1, *outputs(one))
    gradients = first_gradients(one)
    train(*common, "--steps", 3, *outputs(one), "--save", one / "model")
    train(*newer, *outputs(one_newer))
    interleaved = "--pipeline-layout", "E|(t|)*4L", "--pipeline-parallel", 3
    for rank in range(3):
        write_examples(tmp_path / f"{rank}.jsonl", 5 + rank // 2, 16)
    run_in_turn(
        nodes,
        3,
        1,
        [*common, "--steps", 2, "--pipeline-layout", "Et|tt|tL", *outputs(stages)],
        [*common, "--steps", 3, *interleaved, "--recompute", *outputs(stages), "--save", stages / "model"],
        [*common, "--steps", 1, "--data-parallel", 3, "--optimizer-offload", 1, *outputs(replicas)],
        [*newer, "--pipeline-layout", "E|t*4|L", *outputs(stages_newer)],
        [*common, "--data-parallel", 3, "--steps", "RANK"],
        [*common, "--data-parallel", 3, "--data", tmp_path / "RANK.jsonl"],
        [*common, "--data-parallel", 3, "--checkpoints", tmp_path / "local-RANK"],
    )
    # Stages do the same sums as one process, so even the resumed run has the same bits.
    assert_same_log(stages, one, 1e-12)
    assert_same_tensors(saved(stages), saved(one))
    assert_same_tensors(model(stages / "model"), model(one / "model"))
    assert_same_tensors(saved(stages_newer), saved(one_newer))
    assert logged(replicas) == pytest.approx(logged(one)[:1], rel=FP32)
    assert_same_tensors(first_gradients(replicas), gradients, FP32)
    for number in range(3):
        steps, data, folder = re.findall(r"refused: (.*)", nodes.output(number))
        assert steps == "all nodes must run the same job, but --steps is 0 on rank 0 and 1 on rank 1"
        assert re.search(r"the checksum of --data's token ids is \d+ on rank 0 and \d+ on rank 2", data)
        assert re.match(r"all nodes must share .*local-\d, but rank 1 sees another folder", folder)


def start_script(nodes, count, layout, *arguments):
    """The launch script, with the small model and none of its kernels replaced."""
    script = SOURCE / "scripts" / "train_full_depth.sh"
    command = script, "--model", "small", "--pipeline-layout", layout, "--backend", "gloo", *arguments
    path = torchrun_on_path(nodes.folder)
    nodes.start(count, lambda _: command, NODES=str(count), RANKS_PER_NODE="1", PATH=path)


def assert_ended_clearly(nodes, survivors, checkpoint):
    statuses = nodes.statuses(patience=120)
    for number in survivors:
        assert statuses[number] == 1
        assert f"dsv4.train: rank {number} stops, because another rank died" in nodes.output(number)
        assert f"Start all nodes again to resume from {checkpoint}." in nodes.output(number)


def test_a_node_that_dies_in_a_step_ends_the_others(nodes, train, tmp_path):
    run = tmp_path / "run"
    common = "--tokens", 4, "--batch", 3, *outputs(run)
    train(*common, "--steps", 1)
    start_script(nodes, 3, "Et|tt|tL", *common)
    nodes.wait_until(lambda: "step 2 " in nodes.output(0))
    nodes.kill(2)
    assert_ended_clearly(nodes, [0, 1], run / "step-1")


def test_a_node_that_dies_in_a_checkpoint_leaves_the_last_one_whole(nodes, train, tmp_path):
    run, unbroken = tmp_path / "run", tmp_path / "unbroken"
    common = "--tokens", 4, "--batch", 1
    train(*common, "--steps", 2, *outputs(unbroken))
    train(*common, "--steps", 1, *outputs(run))
    # Opening a pipe that nobody reads holds rank 1 in the middle of the checkpoint.
    (run / "step-2").mkdir()
    os.mkfifo(run / "step-2" / "__1_0.distcp")
    start_script(nodes, 2, "Ett|ttL", *common, "--steps", 2, *outputs(run))
    nodes.wait_until((run / "step-2" / "__0_0.distcp").exists)
    nodes.kill(1)
    assert_ended_clearly(nodes, [0], run / "step-1")
    assert latest(run) == run / "step-1"
    train(*common, "--steps", 2, *outputs(run))
    assert_same_tensors(saved(run), saved(unbroken))
