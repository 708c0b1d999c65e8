"""dsv4.train in one process: the optimizer, recomputation, the loss, checkpoints and bad options."""

import math
import re
from dataclasses import replace

import pytest
import torch
from dsv4 import config, data, model
from dsv4.config import SMALL
from dsv4.loss import IGNORED, summed_loss
from dsv4.optimizer import Adam
from dsv4.weights import trainable_weights, trained_tensors
from torch.nn import functional
from torch_checks import assert_near
from training_runs import assert_same_tensors, first_gradients, logged, outputs, saved

SHORT = "--tokens", 16


def test_a_steps_gradient_is_that_of_the_mean_loss_and_is_clipped(train, tmp_path):
    train(*SHORT, "--steps", 1, "--batch", 2, "--clip", 0.5, *outputs(tmp_path))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    weights, stream = trainable_weights(SMALL, device), data.counting(SMALL.vocabulary, 16)
    ids = torch.stack([next(stream).ids for _ in range(2)]).to(device)
    hidden = torch.cat([model.forward(row[:-1].int(), weights, SMALL) for row in ids])
    loss = functional.cross_entropy(hidden.float() @ weights.unembedding.T, ids[:, 1:].flatten())
    loss.backward()
    trained = trained_tensors(weights)
    norm = torch.nn.utils.clip_grad_norm_(trained.values(), 0.5)
    assert norm > 1
    assert logged(tmp_path) == [pytest.approx(loss.item(), rel=1e-3)]
    assert logged(tmp_path, "gradient_norm") == [pytest.approx(norm.item(), rel=5e-3)]
    assert_same_tensors(first_gradients(tmp_path), {n: t.grad.cpu() for n, t in trained.items()}, 0.04)


def test_offload_recomputation_and_resuming_change_nothing(train, tmp_path, capsys):
    def run(name, *arguments):
        train(*SHORT, "--warmup-steps", 3, "--steps", 2, *outputs(tmp_path / name), *arguments)
        return tmp_path / name

    plain = run("plain")
    others = [run("half", "--optimizer-offload", 0.5), run("all", "--optimizer-offload", 1)]
    whole, half, none = map(float, re.findall(r"up to (\S+) MiB", capsys.readouterr().out))
    assert (half, none) == (pytest.approx(whole / 2, abs=0.1), 0)
    for folder in others:
        # A GPU's Adam and the CPU's differ in the last bit, which the next forward pass amplifies.
        exact = not torch.cuda.is_available()
        assert logged(folder) == pytest.approx(logged(plain), rel=0 if exact else 5e-3)
        if exact:
            assert_same_tensors(saved(folder), saved(plain))
    run("resumed", "--steps", 1)
    offload = 0 if torch.cuda.is_available() else 0.5
    for folder in run("recomputed", "--recompute"), run("resumed", "--optimizer-offload", offload):
        assert logged(folder) == logged(plain)
        assert_same_tensors(saved(folder), saved(plain))
    assert [path.name for path in (tmp_path / "resumed").glob("step-*")] == ["step-2"]


@pytest.mark.parametrize("offload", [0, 0.5, 1])
def test_the_optimizer_is_pytorchs_adam(place, offload):
    ours = {str(size): torch.randn(size, 257, device=place, requires_grad=True) for size in (1, 40, 50, 900)}
    ours["other"] = torch.randn(991, 257, device=place, requires_grad=True)
    theirs = [weight.detach().clone() for weight in ours.values()]
    optimizer, expected = Adam(ours, offload), torch.optim.Adam(theirs, lr=0.1)
    for _ in range(5):
        for weight, other in zip(ours.values(), theirs, strict=True):
            other.grad = torch.randn_like(other)
            weight.grad = other.grad.clone()
        optimizer.step(0.1)
        expected.step()
    for weight, other in zip(ours.values(), theirs, strict=True):
        assert_near(weight, other, 1e-6)
    assert optimizer.device_bytes() == (1 - offload) * 2 * sum(weight.nbytes for weight in theirs)


def test_the_learning_rate_warms_up(train, tmp_path):
    train(*SHORT, "--steps", 1, "--learning-rate", 0.04, "--warmup-steps", 4, *outputs(tmp_path))
    before = trainable_weights(SMALL, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    # Adam's first step moves a weight by the rate.
    moved = saved(tmp_path)["unembedding"] - before.unembedding.detach().cpu()
    assert moved.abs().median() == pytest.approx(0.01, rel=0.01)


def kept_bytes(action):
    """What autograd keeps for the backward pass."""
    storages = {}

    def keep(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        result = action()
    return sum(storage.nbytes() for storage in storages.values()), result


def test_recomputation_keeps_only_each_sublayers_input(place):
    weights = trainable_weights(SMALL, place)
    tokens = torch.arange(8, dtype=torch.int32, device=place)
    carried = model.embed(tokens, weights, SMALL)

    def kept(recompute):
        layer = weights.layers[1]
        return kept_bytes(lambda: model.through_layer(carried, tokens, layer, SMALL, None, recompute))[0]

    assert kept(True) == 2 * carried[0].nbytes < kept(False) / 10


def test_the_chunked_loss_is_the_whole_one_and_keeps_no_logits(place):
    inputs = [torch.randn(rows, 8, device=place, requires_grad=True) for rows in (100, 1000)]
    targets = torch.randint(1000, (100,), device=place)
    targets[:40] = IGNORED
    size, loss = kept_bytes(lambda: summed_loss(*inputs, targets, chunk=32))
    expected = functional.cross_entropy(inputs[0] @ inputs[1].T, targets, reduction="sum")
    assert size == sum(x.nbytes for x in [*inputs, targets])
    assert_near(loss, expected, 1e-5)
    for found, wanted in zip(*(torch.autograd.grad(x, inputs) for x in (loss, expected)), strict=True):
        assert_near(found, wanted, 1e-5)


def test_a_nan_step_is_counted_and_changes_nothing(train, tmp_path, capsys):
    common = *SHORT, "--learning-rate", 1e30, *outputs(tmp_path)
    train(*common, "--steps", 1)
    before = saved(tmp_path)
    train(*common, "--steps", 2)
    train(*common, "--steps", 3)
    assert logged(tmp_path, "nan_steps") == [0, 1, 2]
    assert math.isfinite(logged(tmp_path)[0]) and logged(tmp_path, "gradient_norm")[1:] == [None, None]
    assert re.search(r"step 3 loss \S+ gradient-norm nan nan-steps 2 peak-memory ", capsys.readouterr().out)
    assert_same_tensors(saved(tmp_path), before)


def test_a_checkpoint_of_another_model_or_with_a_short_file_is_refused(train, tmp_path):
    train(*SHORT, "--steps", 1, *outputs(tmp_path))
    with pytest.raises(
        SystemExit, match="step-1 is of another model: its pre_from_previous is False, not True"
    ):
        train(*SHORT, "--model", "small-v4.1", *outputs(tmp_path))
    [file] = tmp_path.glob("step-1/*.distcp")
    file.write_bytes(file.read_bytes()[:100_000])
    with pytest.raises(SystemExit, match=r"the checkpoint .*step-1 could not be read: rank 0 met"):
        train(*SHORT, *outputs(tmp_path))


def test_a_size_that_a_kernel_refuses_is_named(train, monkeypatch):
    monkeypatch.setitem(config.MODELS, "small", replace(SMALL, hidden=100))
    with pytest.raises(SystemExit, match=r"dsv4.train: mhc_\w+: "):
        train(*SHORT)


def test_a_bad_layout_is_refused_before_anything_is_allocated(train, monkeypatch):
    monkeypatch.setattr("dsv4.train.join_ranks", None)
    with pytest.raises(SystemExit, match=r"dsv4.train: .* has 42 layers, but the model has 43"):
        train("--model", "narrow", "--pipeline-layout", "Et*21|t*21L")


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ("--optimizer-offload 1.5", "'1.5' is not a number from 0 to 1"),
        ("--learning-rate nan", "'nan' is not a number of at least 0"),
        ("--batch 0", "'0' is not a whole number of at least 1"),
        ("--model large", "--model large is no folder with a config.json, nor any of small,"),
        ("--data examples.jsonl", "--data needs --tokenizer"),
        ("--checkpoint-every 5", "--checkpoint-every needs --checkpoints"),
    ],
)
def test_a_bad_option_is_named(train, capsys, arguments, fault):
    with pytest.raises(SystemExit):
        train(*arguments.split())
    assert fault in capsys.readouterr().err
