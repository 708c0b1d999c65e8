"""Reads and writes a model's folder as transformers does: config.json and safetensors."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, distributed
from transformers.conversion_mapping import get_checkpoint_conversion_mapping
from transformers.core_model_loading import WeightRenaming

from .config import CSA, HCA, HEAD_WIDTH, INDEXER_WIDTH, WINDOW, Config
from .data import Tokenizer
from .ops import EPSILON, ROUTED_SCALE, SWIGLU_LIMIT
from .reference import MHC_FLOOR
from .weights import Attention, Compressor, Experts, Layer, Weights

INDEX = "model.safetensors.index.json"
_SIZES = {
    "vocabulary": "vocab_size",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "query_rank": "q_lora_rank",
    "output_groups": "o_groups",
    "output_rank": "o_lora_rank",
    "indexer_heads": "index_n_heads",
    "indexer_top_k": "index_topk",
    "experts": "n_routed_experts",
    "chosen_experts": "num_experts_per_tok",
    "expert_width": "moe_intermediate_size",
}
_RATIOS = {"sliding_attention": 0, "compressed_sparse_attention": CSA, "heavily_compressed_attention": HCA}
_YARN = {"factor": 16.0, "original_max_position_embeddings": 65536, "beta_fast": 32, "beta_slow": 1}
# What the kernels and the model have built in.
_FIXED: dict[str, Any] = {
    "head_dim": HEAD_WIDTH,
    "index_head_dim": INDEXER_WIDTH,
    "sliding_window": WINDOW,
    "compress_rates": {kind: ratio for kind, ratio in _RATIOS.items() if ratio},
    "hc_mult": 4,
    "hc_sinkhorn_iters": 20,
    "hc_eps": MHC_FLOOR,
    "rms_norm_eps": EPSILON,
    "routed_scaling_factor": ROUTED_SCALE,
    "swiglu_limit": SWIGLU_LIMIT,
    "scoring_func": "sqrtsoftplus",
    "hidden_act": "silu",
    "n_shared_experts": 1,
    "tie_word_embeddings": False,
    "partial_rotary_factor": 64 / HEAD_WIDTH,
    "rope_parameters": {
        "main": {"rope_type": "default", "rope_theta": 10000.0},
        "compress": {"rope_type": "yarn", "rope_theta": 160000.0, "attention_factor": 1.0, **_YARN},
    },
}


def _require(where: str, found: object, wanted: object) -> None:
    if isinstance(wanted, dict) and isinstance(found, dict):
        for key, value in wanted.items():
            _require(f"{where}.{key}", found.get(key), value)
    elif found != wanted:
        raise ValueError(f"{where} is {found!r}, but these kernels are built for {wanted!r}")


def read_config(folder: Path) -> Config:
    path = folder / "config.json"
    written = transformers.PreTrainedConfig.get_config_dict(folder)[0]
    _require(f"{path}: model_type", written.get("model_type"), "deepseek_v4")
    if written.get("quantization_config"):
        raise ValueError(f"{folder} holds a quantised model. Convert it to bf16 or fp32 first")
    try:
        theirs = transformers.DeepseekV4Config.from_dict(written)
    except Exception as error:  # Its checks raise types that share no other base.
        raise ValueError(f"transformers refuses {path}: {error}") from None
    for key, value in _FIXED.items():
        _require(f"{path}: {key}", getattr(theirs, key), value)
    hashed = theirs.mlp_layer_types.count("hash_moe")
    _require(f"{path}: the start of mlp_layer_types", theirs.mlp_layer_types[:hashed], ["hash_moe"] * hashed)
    ratios = tuple(_RATIOS[kind] for kind in theirs.layer_types)
    return Config(ratios, hashed, **{ours: getattr(theirs, key) for ours, key in _SIZES.items()})


def their_config(config: Config, **settings: object) -> Any:  # noqa: ANN401
    return transformers.DeepseekV4Config(
        **{key: getattr(config, ours) for ours, key in _SIZES.items()},
        num_hidden_layers=len(config.ratios),
        compress_ratios=list(config.ratios),
        num_hash_layers=config.hash_layers,
        rope_parameters={"rope_type": "yarn", **_YARN},
        **settings,
    )


def _prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _compressor(w: Compressor) -> dict[str, Tensor]:
    return {
        "kv_proj.weight": w.values,
        "gate_proj.weight": w.logits,
        "position_bias": w.bias,
        "kv_norm.weight": w.gain,
    }


def _attention(w: Attention) -> dict[str, Tensor]:
    tensors = {
        "q_a_proj.weight": w.latent_kv[:-HEAD_WIDTH],
        "kv_proj.weight": w.latent_kv[-HEAD_WIDTH:],
        "q_a_norm.weight": w.latent_gain,
        "kv_norm.weight": w.kv_gain,
        "q_b_proj.weight": w.queries,
        "o_a_proj.weight": w.group_outputs.flatten(0, 1),
        "o_b_proj.weight": w.output,
        "sinks": w.sink,
    }
    if w.compressor:
        tensors |= _prefixed("compressor.", _compressor(w.compressor))
    if w.indexer:
        own = {"q_b_proj.weight": w.indexer.queries, "scorer.weights_proj.weight": w.indexer.head_weights}
        tensors |= _prefixed("compressor.indexer.", _compressor(w.indexer.compressor) | own)
    return tensors


def _experts(w: Experts) -> dict[str, Tensor]:
    gate, up = w.shared_gate_up.chunk(2)
    return {
        "gate.weight": w.router,
        "experts.gate_up_proj": w.gate_up,
        "experts.down_proj": w.down,
        "shared_experts.gate_proj.weight": gate,
        "shared_experts.up_proj.weight": up,
        "shared_experts.down_proj.weight": w.shared_down,
    } | ({"gate.e_score_correction_bias": w.bias} if w.table is None else {"gate.tid2eid": w.table})


def _layer(w: Layer) -> dict[str, Tensor]:
    tensors = _prefixed("self_attn.", _attention(w.attention)) | _prefixed("mlp.", _experts(w.experts))
    for name, norm, site in [
        ("attn_hc.", "input_layernorm.weight", w.attention_site),
        ("ffn_hc.", "post_attention_layernorm.weight", w.experts_site),
    ]:
        tensors |= _prefixed(name, {"fn": site.mix, "base": site.bias, "scale": site.scale})
        tensors[norm] = site.gain
    return tensors


def their_pieces(weights: Weights) -> dict[str, dict[str, Tensor]]:
    """Views of the weights under the names of DeepseekV4ForCausalLM, for each of `layout.pieces`."""
    head = weights.head
    mixing = _prefixed("model.hc_head.hc_", {"fn": head.mix, "base": head.bias, "scale": head.scale})
    return {
        "embedding": {"model.embed_tokens.weight": weights.embedding},
        **{f"layers.{i}": _prefixed(f"model.layers.{i}.", _layer(w)) for i, w in enumerate(weights.layers)},
        "head": mixing | {"model.norm.weight": head.gain},
        "unembedding": {"lm_head.weight": weights.unembedding},
    }


def _open(path: Path) -> Any:  # noqa: ANN401
    try:
        return safe_open(path, "pt")
    except SafetensorError as error:
        raise ValueError(f"{path} is not a whole safetensors file: {error}") from None


def _stored(folder: Path) -> dict[str, tuple[Any, str]]:
    """The open file and key of each tensor, by its name less "model.". Files may use DeepSeek's own names."""
    names: Iterable[str] = ["model.safetensors"]
    if not (folder / "model.safetensors").exists():
        if not (folder / INDEX).exists():
            raise ValueError(f"{folder} has neither model.safetensors nor {INDEX}")
        names = sorted(set(json.loads((folder / INDEX).read_text())["weight_map"].values()))
    rules = [r for r in get_checkpoint_conversion_mapping("deepseek_v4") if isinstance(r, WeightRenaming)]
    stored = {}
    for file in (_open(folder / name) for name in names):
        for key in file.keys():  # noqa: SIM118  It is no dict.
            name = key.removeprefix("model.")
            for rule in rules:
                name = rule.rename_source_key(name)[0]
            stored[name] = file, key
    return stored


def _expert_by_expert(name: str, tensor: Tensor) -> dict[str, Tensor]:
    """DeepSeek's own form of a layer's routed experts. Any other tensor stays whole."""
    match = re.fullmatch(r"(.*\.experts)\.(gate_up|down)_proj", name)
    if not match:
        return {name: tensor}
    matrices = ["w1", "w3"] if match[2] == "gate_up" else ["w2"]
    return {
        f"{match[1]}.{i}.{matrix}.weight": part
        for i, expert in enumerate(tensor)
        for matrix, part in zip(matrices, expert.chunk(len(matrices)), strict=True)
    }


def _fill(target: Tensor, source: Tensor, where: str) -> None:
    if source.shape != target.shape:
        raise ValueError(f"{where} has shape {[*source.shape]}, but config.json implies {[*target.shape]}")
    if target.is_floating_point() and (not source.is_floating_point() or source.itemsize < 2):
        raise ValueError(f"{where} is of type {source.dtype}. Convert the model to bf16 or fp32 first")
    target.copy_(source)


def load_weights(folder: Path, weights: Weights, pieces: Iterable[str]) -> None:
    """Overwrites these pieces of the weights, and reads nothing else."""
    stored = _stored(folder)
    with torch.no_grad():
        views = their_pieces(weights)
        for full_name, whole in (item for piece in pieces for item in views[piece].items()):
            own = full_name.removeprefix("model.")
            for name, target in ({own: whole} if own in stored else _expert_by_expert(own, whole)).items():
                if name not in stored:
                    raise ValueError(f"{folder} lacks the tensor {name}")
                file, key = stored[name]
                _fill(target, file.get_tensor(key), f"{folder}: {key}")
    for i, experts in enumerate(layer.experts for layer in weights.layers):
        table, count = experts.table, len(experts.router)
        if table is not None and not table.is_meta and not 0 <= table.min() <= table.max() < count:
            raise ValueError(f"{folder}: the tid2eid of layer {i} names experts outside 0 to {count - 1}")


def save(
    folder: Path, weights: Weights, config: Config, pieces: Iterable[str], tokenizer: Tokenizer | None
) -> None:
    """All ranks call this, each with the pieces that it is to write. config.json comes last."""
    views = their_pieces(weights)
    files = {piece: f"model-{i:05}-of-{len(views):05}.safetensors" for i, piece in enumerate(views, 1)}
    types = {torch.int32: torch.int64}  # Of the hash tables.
    for piece in pieces:
        tensors = {n: t.detach().to("cpu", types.get(t.dtype), copy=True) for n, t in views[piece].items()}
        try:
            save_file(tensors, folder / files[piece], metadata={"format": "pt"})
        except SafetensorError as error:
            raise OSError(f"{folder / files[piece]} could not be written: {error}") from None
    distributed.barrier()
    if distributed.get_rank() == 0:
        size = sum(
            t.numel() * types.get(t.dtype, t.dtype).itemsize for v in views.values() for t in v.values()
        )
        places = {name: files[piece] for piece, tensors in views.items() for name in tensors}
        index = {"metadata": {"total_size": size}, "weight_map": places}
        (folder / INDEX).write_text(json.dumps(index, indent=2))
        special = {}
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
            special = {key: getattr(tokenizer, key) for key in ("bos_token_id", "eos_token_id")}
        theirs = their_config(config, architectures=["DeepseekV4ForCausalLM"], dtype="float32", **special)
        theirs.save_pretrained(folder)
