"""Under torchrun: prints how far 1, 2, 4 and 8 ranks are from the model with no exchanges."""

import json

import quick_kernels
import torch
from dsv4 import model
from dsv4.config import SMALL
from dsv4.grid import join_ranks
from dsv4.loss import summed_loss
from dsv4.parallel import Ranks
from dsv4.weights import trainable_weights, trained_tensors
from torch import distributed

quick_kernels.install()
device = join_ranks()
weights = trainable_weights(SMALL, device)
length = 512 if quick_kernels.WANTED else 1024
sequence = torch.randint(SMALL.vocabulary, (length + 1,), generator=torch.Generator().manual_seed(0)).to(
    device
)


def results(ranks):
    rank, size = (ranks.rank, ranks.size) if ranks else (0, 1)
    tokens, targets = (part.chunk(size)[rank].clone() for part in (sequence[:-1], sequence[1:]))
    hidden = model.forward(tokens.int(), weights, SMALL, ranks)
    trained = trained_tensors(weights)
    own = torch.autograd.grad(summed_loss(hidden, weights.unembedding, targets), list(trained.values()))
    gradients = {name: (ranks.sum(x) if ranks else x).flatten() for name, x in zip(trained, own, strict=True)}
    hidden = hidden.detach()
    # The few numbers of a site's bias and scale are sums that mostly cancel, so they are judged together.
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
