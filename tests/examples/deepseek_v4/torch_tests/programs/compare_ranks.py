"""Under torchrun: prints how far 1, 2, 4 and 8 ranks are from the model with no exchanges."""

import json

import torch
from dsv4 import model
from dsv4.config import SMALL
from dsv4.parallel import Ranks
from dsv4.train import backpropagate, join_ranks, trainable_weights
from dsv4.weights import named_tensors
from torch import distributed

device = join_ranks()
weights = trainable_weights(SMALL, device)
length = 1024
sequence = torch.randint(SMALL.vocabulary, (length + 1,), generator=torch.Generator().manual_seed(0)).to(
    device
)


def results(ranks):
    hidden, _ = backpropagate(sequence, weights, SMALL, ranks)
    # The few numbers of a site's bias and scale are sums that mostly cancel, so they are judged together.
    gradients = {name: t.grad.flatten() for name, t in named_tensors(weights) if t.grad is not None}
    few = torch.cat([gradients.pop(name) for name in list(gradients) if len(gradients[name]) <= 24])
    return {"output": (ranks.gather(hidden) if ranks else hidden).float(), "short vectors": few, **gradients}


def input_gradient(ranks):
    """Of a CSA layer, token by token: the few rows of a boundary hardly show in a weight's gradient."""
    both = torch.randn(2, length, SMALL.hidden, generator=torch.Generator().manual_seed(1)).bfloat16()
    x, d_out = (both.chunk(ranks.size, 1)[ranks.rank] if ranks else both).to(device).unbind()
    out = model.attention(x.requires_grad_(), weights.layers[1].attention, SMALL, ranks)
    [d_x] = torch.autograd.grad(out, x, d_out)
    return (ranks.gather(d_x) if ranks else d_x).float()


expected = results(None) if distributed.get_rank() == 0 else None
expected_d_x = input_gradient(None) if expected else None
for size in [size for size in (1, 2, 4, 8) if size <= distributed.get_world_size()]:
    group = distributed.new_group(list(range(size)))
    if distributed.get_rank() < size:
        found, d_x = results(Ranks(group)), input_gradient(Ranks(group))
        if expected:
            errors = {name: float((found[name] - x).norm() / x.norm()) for name, x in expected.items()}
            errors["worst token"] = float(((d_x - expected_d_x).norm(dim=1) / expected_d_x.norm(dim=1)).max())
            print(
                json.dumps({"ranks": size, "backend": distributed.get_backend(group), "errors": errors}),
                flush=True,
            )
distributed.barrier()
distributed.destroy_process_group()
