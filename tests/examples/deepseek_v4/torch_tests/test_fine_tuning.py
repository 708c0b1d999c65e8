"""Prompts and responses, and the model folders of transformers."""

import json
import re
from dataclasses import replace

import pytest
import torch
from dsv4 import config, data
from dsv4.config import SMALL
from dsv4.layout import parse_stages, pieces
from dsv4.loss import IGNORED
from dsv4.weights import held_tensors, random_weights
from training_runs import WORDS, assert_same_tensors, logged, outputs

transformers = pytest.importorskip("transformers", minversion="5.15", reason="needs transformers")
pretrained = pytest.importorskip("dsv4.pretrained")
safetensors = pytest.importorskip("safetensors.torch")
GOOD = b'{"prompt": "count from 3", "response": "4 6"}\n'
CPU = torch.device("cpu")
UNUSED = "layers.0.experts.bias"  # A hash-routed layer has none in transformers.


def ids(text):
    return [IGNORED if word == "-" else WORDS.index(word) for word in text.split()]


def read(tmp_path, tokenizer, text, tokens=8):
    (tmp_path / "data.jsonl").write_bytes(text)
    return data.read_examples(tmp_path / "data.jsonl", data.load_tokenizer(str(tokenizer)), tokens)


def test_only_the_response_and_its_end_are_targets(tmp_path, tokenizer):
    long = b'{"prompt": "1", "response": "2 3 4 5 6 7 8 9 10", "id": 7}'
    tokens, targets = data.batch_of(read(tmp_path, tokenizer, b"\xef\xbb\xbf" + GOOD + b"\r\n" + long), 8)
    assert tokens.tolist() == [[*ids("<start> count from 3 4 6"), 0, 0], ids("<start> 1 2 3 4 5 6 7")]
    assert targets.tolist() == [ids("- - - 4 6 <end> - -"), ids("- 2 3 4 5 6 7 8")]


def test_each_pass_has_every_example_in_a_new_order():
    stream = data.shuffled(list(range(20)))
    first, second = ([next(stream) for _ in range(20)] for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == list(range(20))


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"prompt": "1", ', "not JSON: Expecting"),
        (b'{"prompt": "\xff"}', "byte 13 is not UTF-8"),
        (b'["1", "2"]', "not an object such as"),
        (b'{"prompt": "1", "answer": "2"}', 'there is no "response"; the keys are ["prompt", "answer"]'),
        (b'{"prompt": null, "response": "2"}', '"prompt" must be a string, but is null'),
        (b'{"prompt": "1", "response": "\\ud800"}', '"response" has half of a surrogate pair'),
        (b'{"prompt": "1", "response": ""}', "the response is empty"),
        (b'{"prompt": "1 2 3 4 5 6 7 8", "response": "9"}', "the prompt has 9 tokens, so --tokens 8 leaves"),
    ],
)
def test_a_bad_line_is_named_by_its_number(tmp_path, tokenizer, line, fault):
    with pytest.raises(ValueError, match=re.escape(f"data.jsonl, line 3: {fault}")):
        read(tmp_path, tokenizer, GOOD + b"\n" + line + b"\n" + GOOD)


def test_a_file_with_no_examples_is_refused(tmp_path, tokenizer):
    with pytest.raises(ValueError, match=r"data\.jsonl has no examples"):
        read(tmp_path, tokenizer, b"\n")


def their_loss(folder, tokens, prompt_length):
    theirs, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", experts_implementation="eager", output_loading_info=True
    )
    assert not any(report.values())
    tokens = torch.tensor([tokens])
    labels = tokens.masked_fill(torch.arange(tokens.shape[1]) < prompt_length, IGNORED)
    with torch.no_grad():
        return theirs(tokens, labels=labels, use_cache=False).loss.item()


def test_a_model_comes_from_transformers_learns_and_goes_back(train, tokenizer, tmp_path, monkeypatch):
    # With every expert chosen, no rounding can tip a choice.
    monkeypatch.setitem(config.MODELS, "small", replace(SMALL, chosen_experts=SMALL.experts))
    ours, theirs, tuned = (tmp_path / name for name in ("ours", "theirs", "tuned"))
    train("--steps", 0, "--save", ours)
    transformers.AutoModelForCausalLM.from_pretrained(ours).save_pretrained(theirs)
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(theirs)
    (tmp_path / "data.jsonl").write_bytes(GOOD)
    common = "--model", theirs, "--data", tmp_path / "data.jsonl", "--tokens", 9, "--learning-rate", 1e-3
    train(*common, "--steps", 4, *outputs(tmp_path), "--save", tuned)
    example = ids("<start> count from 3 4 6 <end>"), 4
    losses = logged(tmp_path)
    assert losses[0] == pytest.approx(their_loss(theirs, *example), abs=0.03)
    assert their_loss(tuned, *example) < losses[-1] < losses[0] / 4
    assert transformers.AutoTokenizer.from_pretrained(tuned).encode("count 3") == ids("<start> count 3")


@pytest.fixture
def folder(train, tmp_path):
    train("--steps", 0, "--save", tmp_path / "model")
    return tmp_path / "model"


def loaded(folder, layout="Et*4L", stage=0):
    held = pieces([parse_stages(layout, 4)[stage]])
    weights = random_weights(pretrained.read_config(folder), CPU, torch.float32, held)
    for name, tensor in held_tensors(weights).items():
        tensor.fill_(-1 if name != UNUSED else 0)
    pretrained.load_weights(folder, weights, held)
    return held_tensors(weights)


@pytest.mark.parametrize("settings", [{}, {"max_shard_size": "1MB"}, {"save_original_format": False}])
def test_every_form_that_transformers_writes_loads_exactly(folder, tmp_path, settings):
    transformers.AutoModelForCausalLM.from_pretrained(folder).save_pretrained(tmp_path / "again", **settings)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    expected = {
        name: x.cpu() for name, x in held_tensors(random_weights(SMALL, device, torch.float32)).items()
    }
    expected[UNUSED].zero_()
    assert pretrained.read_config(tmp_path / "again") == SMALL
    assert_same_tensors(loaded(tmp_path / "again"), expected)
    first, second = (loaded(tmp_path / "again", "Et|tttL", stage) for stage in (0, 1))
    assert not first.keys() & second.keys()
    assert_same_tensors(first | second, expected)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"model_type": "llama"}, "model_type is 'llama', but these kernels are built for 'deepseek_v4'"),
        ({"sliding_window": 64}, "sliding_window is 64, but these kernels are built for 128"),
        ({"quantization_config": {"quant_method": "fp8"}}, "holds a quantised model"),
        ({"vocab_size": 65}, "embed_tokens.weight has shape [64, 128], but config.json implies [65, 128]"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, change, fault):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=re.escape(fault)):
        loaded(folder)


def test_damaged_weights_are_refused(folder):
    file = folder / "model-00002-of-00007.safetensors"
    whole, table = file.read_bytes(), "model.layers.0.mlp.gate.tid2eid"
    tensors = safetensors.load(whole)
    for content, fault in [
        (whole[:-1], "00007.safetensors is not a whole safetensors file"),
        (safetensors.save({n: x for n, x in tensors.items() if n != table}), "lacks the tensor .*tid2eid"),
        (safetensors.save(tensors | {table: tensors[table] + 1}), "layer 0 names experts outside 0 to 3"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ValueError, match=fault):
            loaded(folder)


def test_saving_never_overwrites_a_model_or_mislabels_one(train, folder, tmp_path, capsys):
    with pytest.raises(SystemExit):
        train("--save", folder)
    assert "already holds a model" in capsys.readouterr().err
    with pytest.raises(SystemExit, match=r"transformers has no DeepSeek-V4\.1"):
        train("--model", "small-v4.1", "--save", tmp_path / "newer")
