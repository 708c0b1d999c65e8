"""Under torchrun: prints how far 2, 4 and 8 ranks' outputs and gradients are from one rank's."""

import json

import torch
from dsv4.config import SMALL
from dsv4.parallel import Ranks
from dsv4.train import backpropagate, join_ranks, trainable_weights
from dsv4.weights import named_tensors
from torch import distributed

device = join_ranks()
weights = trainable_weights(SMALL, device)
length = 128 * distributed.get_world_size()
sequence = torch.randint(SMALL.vocabulary, (length + 1,), generator=torch.Generator().manual_seed(0)).to(
    device
)


def results(ranks):
    hidden, _ = backpropagate(sequence, weights, SMALL, ranks)
    # The few numbers of a site's bias and scale are sums that mostly cancel, so they are judged together.
    gradients = {name: t.grad.flatten() for name, t in named_tensors(weights) if t.grad is not None}
    few = torch.cat([gradients.pop(name) for name in list(gradients) if len(gradients[name]) <= 24])
    return {"output": (ranks.gather(hidden) if ranks else hidden).float(), "short vectors": few, **gradients}


expected = results(None) if distributed.get_rank() == 0 else None
for size in (2, 4, 8):
    group = distributed.new_group(list(range(size)))
    if distributed.get_rank() < size:
        found = results(Ranks(group))
        if expected:
            errors = {name: float((found[name] - x).norm() / x.norm()) for name, x in expected.items()}
            print(json.dumps({"ranks": size, "errors": errors}), flush=True)
distributed.barrier()
distributed.destroy_process_group()
