"""The model's parts, and a four-layer model, against transformers' DeepSeek-V4 in fp32."""

from dataclasses import replace

import pytest
import torch
from dsv4 import blocks, model, ops
from dsv4.config import SMALL, Config
from dsv4.weights import named_tensors, random_weights
from torch_checks import assert_near, assert_tokens_near, relative_error

transformers = pytest.importorskip("transformers", minversion="5.15", reason="needs transformers")
pretrained = pytest.importorskip("dsv4.pretrained")
REAL = Config(ratios=SMALL.ratios, hash_layers=1, vocabulary=512, experts=8, expert_width=256)


def their_tensors(weights):
    pieces = pretrained.their_pieces(weights)
    del pieces["unembedding"]
    return {
        name.removeprefix("model."): t.float() if t.is_floating_point() else t.long()
        for piece in pieces.values()
        for name, t in piece.items()
    }


def their_model(weights, c):
    config = pretrained.their_config(
        c, attn_implementation="eager", experts_implementation="eager", use_cache=False
    )
    with weights.embedding.device:
        theirs = transformers.DeepseekV4Model(config).eval()
    theirs.load_state_dict(their_tensors(weights))
    return theirs


@pytest.fixture(params=["small", "real"])
def setup(request, place):
    """The config, weights, token ids and transformers' model. Both lengths make the indexer drop keys."""
    if request.param == "real" and place.type == "cpu":
        pytest.skip("the real widths need an NVIDIA GPU")
    config, length = (REAL, 2301) if request.param == "real" else (SMALL, 301)
    weights = random_weights(config, place)
    tokens = torch.randint(config.vocabulary, (length,), dtype=torch.int32, device=place)
    return config, weights, tokens, their_model(weights, config)


@torch.no_grad()
def test_the_whole_model(setup, quick_attention):
    config, weights, tokens, theirs = setup
    expected = theirs(tokens[None].long()).last_hidden_state[0]
    assert_tokens_near(model.forward(tokens, weights, config), expected, 0.04, outliers=0.2)


@torch.no_grad()
def test_each_module(setup):
    config, weights, tokens, theirs = setup
    seen = {}

    def remember(module, arguments, keywords, result):
        seen[module] = arguments[0][0], result

    def round_input(module, arguments):
        return arguments[0].bfloat16().float(), *arguments[1:]

    for layer in theirs.layers:
        compressor = [layer.self_attn.compressor] if layer.self_attn.compressor else []
        for module in (layer.attn_hc, layer.self_attn, layer.mlp, *compressor):
            module.register_forward_pre_hook(round_input)
            module.register_forward_hook(remember, with_kwargs=True)
    theirs(tokens[None].long())
    for ours, layer in zip(weights.layers, theirs.layers, strict=True):
        state, (post, comb, combined) = seen[layer.attn_hc]
        site = ours.attention_site
        found = ops.mhc_coefficients(state.bfloat16(), site.mix, site.bias, site.scale)
        assert_near(found[1], post[0], 1e-5)
        assert_near(found[2], comb[0], 1e-5)
        assert_near(
            ops.mhc_combine(state.bfloat16(), found[0], site.gain), layer.input_layernorm(combined)[0]
        )

        x, (expected, _) = seen[layer.self_attn]
        assert_tokens_near(model.attention(x.bfloat16(), ours.attention, config), expected[0], 0.012)
        if ours.attention.compressor:
            angles = blocks.rotary_angles(torch.arange(len(x), device=x.device), ours.attention.ratio)
            pool = model.pool(x.bfloat16(), ours.attention.compressor, angles, None)
            assert_near(pool, seen[layer.self_attn.compressor][1][0][0, 0], 0.01)

        x, expected = seen[layer.mlp]
        assert_tokens_near(
            model.experts(x.bfloat16(), tokens, ours.experts, config), expected[0], 0.012, 0.002
        )


def test_the_whole_models_gradients(place, quick_attention):
    # With every expert and key chosen, no rounding can tip a choice.
    config = replace(SMALL, chosen_experts=SMALL.experts, indexer_top_k=64)
    weights = random_weights(config, place)
    theirs = their_model(weights, config)
    leaves = {name: t.requires_grad_() for name, t in named_tensors(weights) if t.is_floating_point()}
    tokens = torch.randint(config.vocabulary, (259,), dtype=torch.int32, device=place)
    d_out = torch.randn(len(tokens), config.hidden, device=place)
    found = torch.autograd.grad(
        model.forward(tokens, weights, config), leaves.values(), d_out, allow_unused=True
    )
    out = torch.func.functional_call(theirs, their_tensors(weights), tokens[None].long()).last_hidden_state[0]
    expected = torch.autograd.grad(out, leaves.values(), d_out, allow_unused=True)
    assert [g is None for g in found] == [g is None for g in expected]
    # The gradients of a site's bias and scale are sums that mostly cancel, so they are left out.
    errors = {
        name: float(relative_error(actual, wanted))
        for name, actual, wanted in zip(leaves, found, expected, strict=True)
        if wanted is not None and wanted.numel() > 24
    }
    print(sorted(errors.items(), key=lambda item: item[1])[-4:])
    assert len(errors) > 60
    assert {name: error for name, error in errors.items() if not error < 0.06} == {}


def test_pre_from_previous(place):
    """transformers has no V4.1, so this chains its V4 sublayers by V4.1's rule."""
    config = replace(SMALL, pre_from_previous=True)
    weights = random_weights(config, place)
    theirs = their_model(weights, config)
    tokens = torch.randint(config.vocabulary, (50,), dtype=torch.int32, device=place)
    previous = [torch.eye(1, 4, device=place)]

    def combine_with_previous(module, arguments, result):
        [state] = arguments
        combined = (previous[0][..., None] * state).sum(2)
        if module is theirs.hc_head:
            return combined
        m = module.input_norm(state.flatten(2)) @ module.fn[:4].T
        previous[0] = (m * module.scale[0] + module.base[:4]).sigmoid() + module.hc_eps
        return *result[:2], combined

    for site in [
        theirs.hc_head,
        *(site for layer in theirs.layers for site in (layer.attn_hc, layer.ffn_hc)),
    ]:
        site.register_forward_hook(combine_with_previous)
    expected = theirs(tokens[None].long()).last_hidden_state[0]
    assert_tokens_near(model.forward(tokens, weights, config), expected, 0.04)
