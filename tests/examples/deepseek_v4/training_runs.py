"""Makes the inputs of dsv4.train, and reads and compares what it writes."""

import json
import random

import torch
from dsv4.checkpoints import latest
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch_checks import relative_error

WORDS = ["<unknown>", "<start>", "<end>", "count", "from", *map(str, range(59))]


def write_tokenizer(folder):
    """One token for each word, and a start token before a text."""
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, WORDS[0]))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        "<start> $A", special_tokens=[("<start>", 1)]
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<start>", eos_token="<end>")
    tokenizer.save_pretrained(folder)


def write_examples(path, count, longest):
    """The responses count up in random strides of 1 or 2, and differ in length."""
    generator = random.Random(0)
    with path.open("w") as lines:
        for _ in range(count):
            numbers = [generator.randrange(59)]
            for _ in range(generator.randint(longest // 4, longest)):
                numbers.append((numbers[-1] + generator.randint(1, 2)) % 59)
            record = {"prompt": f"count from {numbers[0]}", "response": " ".join(map(str, numbers[1:]))}
            print(json.dumps(record), file=lines)


def outputs(folder):
    """The options that make a run write what `logged` and `saved` read."""
    folder.mkdir(exist_ok=True)
    return ["--checkpoints", folder, "--metrics", folder / "metrics.jsonl"]


def logged(folder, key="loss"):
    return [json.loads(line)[key] for line in (folder / "metrics.jsonl").read_text().splitlines()]


def saved(folder):
    """The weights and Adam's state in the last checkpoint."""
    dcp_to_torch_save(latest(folder), folder / "whole.pt")
    state = torch.load(folder / "whole.pt")
    return state["weights"] | state["adam"]


def first_gradients(folder):
    """After one step, Adam's mean is a tenth of the clipped gradient."""
    assert len(logged(folder)) == 1
    return {name.removesuffix(".mean"): 10 * x for name, x in saved(folder).items() if name.endswith(".mean")}


def assert_same_tensors(found, expected, tolerance=0):
    assert found.keys() == expected.keys() and len(expected) > 60
    errors = {n: float(relative_error(found[n], x)) for n, x in expected.items() if not found[n].equal(x)}
    # The few numbers of a site's bias and scale are sums that mostly cancel, so they are judged together.
    if few := [name for name in errors if expected[name].numel() <= 24]:
        joined = (torch.cat([tensors[name].flatten() for name in few]) for tensors in (found, expected))
        errors = {n: e for n, e in errors.items() if n not in few} | {"few": float(relative_error(*joined))}
    print("worst errors:", sorted(errors.items(), key=lambda item: -item[1])[:3])
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}
