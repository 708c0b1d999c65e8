"""The decode step: its results, its recording orders, and its graphs with and without inlane."""

import json
import sys
from collections import Counter
from dataclasses import replace

import pytest
import torch
from dsv4 import model, ops
from dsv4.config import SMALL
from dsv4.decode import Branches, Decoder, Order
from dsv4.trace_decode import capture
from dsv4.weights import random_weights
from kernel_builds import built
from kernel_devices import needs_gpu
from torch.utils._python_dispatch import TorchDispatchMode
from torch_checks import assert_tokens_near, python

CONFIG = replace(SMALL, pre_from_previous=True)


# Only the decode step gives its routed experts an MXFP8 input, so the close comparison does without them.
@pytest.mark.parametrize(("length", "routed", "tolerance"), [(270, 0, 0.03), (20, 1, 0.08)])
def test_decoding_matches_the_whole_sequence(place, length, routed, tolerance, request):
    if length > 128:
        request.getfixturevalue("quick_attention")
    weights = random_weights(CONFIG, place)
    decoder = Decoder(weights, CONFIG, 384)
    for layer, output in zip(weights.layers, decoder.outputs, strict=True):
        layer.attention.output = ops.int8_expand(*output)
        layer.experts.down *= routed
    step = decoder.step
    if place.type == "cuda":
        decoder.branches = Branches(side_streams=True)
        step()  # cuBLAS sets itself up outside a capture.
        step = capture(decoder)
    tokens = torch.randint(CONFIG.vocabulary, (length,), dtype=torch.int32)
    outputs = []
    for position, token in enumerate(tokens.tolist()):
        decoder.feed(token, position)
        outputs.append(step().clone())
    assert_tokens_near(torch.cat(outputs), model.forward(tokens.to(place), weights, CONFIG), tolerance)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (Order.EARLY, "combine stats attend post combine stats quantize route routed shared post combine"),
        (
            Order.QUANTIZE_LATE,
            "combine stats attend post combine stats route quantize routed shared post combine",
        ),
        (Order.LATE, "combine attend stats post combine route quantize routed shared stats post combine"),
    ],
)
def test_recording_order(place, monkeypatch, order, expected):
    words = {"mhc_combine": "combine", "mhc_partial": "stats", "sparse_mla": "attend", "mhc_post": "post"}
    words |= {
        "mxfp8_quantize": "quantize",
        "router_hash": "route",
        "routed_experts": "routed",
        "swiglu": "shared",
    }
    config = replace(CONFIG, ratios=(4,))
    decoder = Decoder(random_weights(config, place), config, 128)
    first = decoder.step()
    launched, launch = [], ops.launch
    monkeypatch.setattr(ops, "launch", lambda name, *a, **k: (launched.append(name), launch(name, *a, **k)))
    decoder.order = order
    assert torch.equal(decoder.step(), first)
    assert [words[name] for name in launched if name in words] == expected.split()


def test_every_order_does_the_same_operations(place):
    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            counts[decoder.order][function] += 1
            return function(*arguments, **(keywords or {}))

    decoder = Decoder(random_weights(CONFIG, place), CONFIG, 128)
    counts = {order: Counter() for order in Order}
    for decoder.order in Order:
        with Counting():
            decoder.step()
    assert counts[Order.EARLY] == counts[Order.QUANTIZE_LATE] == counts[Order.LATE] != {}


def test_bad_input_is_refused(place):
    weights = random_weights(CONFIG, place)
    with pytest.raises(ValueError, match="needs pre_from_previous"):
        Decoder(weights, SMALL, 128)
    with pytest.raises(ValueError, match="the capacity is 100"):
        Decoder(weights, CONFIG, 100)
    with pytest.raises(ValueError, match="position 128 is outside the capacity"):
        Decoder(weights, CONFIG, 128).feed(0, 128)
    with pytest.raises(ValueError, match="token 64 is outside the vocabulary"):
        Decoder(weights, CONFIG, 128).feed(64, 0)


def traced(*options, inlane=False):
    built("cuda")
    prefix = ["-m", "inlane", "run", "--", sys.executable] if inlane else []
    lines = python(*prefix, "-m", "dsv4.trace_decode", *options).splitlines()
    return {run["run"]: run for run in map(json.loads, lines)}


@needs_gpu
def test_inlane_needs_no_more_streams_than_the_hand_fix():
    # A process for each: only a process's first trace has been seen to list every kernel.
    processes = [
        *(traced("--order", order.value) for order in Order),
        traced("--order", "early", inlane=True),
    ]
    assert len({run["output"] for runs in processes for run in runs.values()}) == 1
    early, half, late, fixed = (runs.popitem()[1] for runs in processes)
    assert early["kernels"] == half["kernels"] == late["kernels"] == fixed["kernels"]
    print(early, half, late, fixed)
    assert fixed["streams"] <= 6 < late["streams"] < half["streams"] < early["streams"]
    assert fixed["statistics_overlap"] >= 0.9 * early["statistics_overlap"] > 0


@needs_gpu
@pytest.mark.parametrize("inlane", [False, True])
def test_a_missing_stream_argument_spoils_the_graph_unless_inlane_repairs_it(inlane):
    runs = traced("--order", "early", "--forget-stream", inlane=inlane)
    assert (runs["early"]["output"] == runs["eager"]["output"]) == inlane
