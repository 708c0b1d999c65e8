"""Plain PyTorch in place of the kernels that the CPU harness is slowest at, for tests that run many steps.

They take about 90% of a step there. Other tests check the kernels themselves. Sums are in float64, so that
the rounded result hardly ever depends on how a sequence is split.
"""

import math
import os

import torch
from dsv4 import ops, reference
from torch.nn import functional

WANTED = not torch.cuda.is_available() and os.environ.get("INLANE_TEST_ALL") != "1"


def _attend(q, kv, indices, sink):
    listed = torch.zeros(len(q), len(kv) + 1, dtype=torch.bool).scatter(1, indices.long() + 1, True)[:, 1:]
    scores = (q @ kv.T * reference.MLA_SCALE).masked_fill(~listed[:, None], -math.inf)
    log_sum = scores.logsumexp(2).logaddexp(sink)
    return (scores - log_sum[..., None]).exp() @ kv, log_sum


def sparse_mla(q, kv, indices, sink):
    out, log_sum = _attend(q.double(), kv.double(), indices, sink.double())
    return out.bfloat16(), log_sum.float()


def sparse_mla_backward(q, kv, indices, sink, out, log_sum, d_out):
    q, kv, sink = (x.detach().float().requires_grad_() for x in (q, kv, sink))
    with torch.enable_grad():
        d_q, d_kv, d_sink = torch.autograd.grad(_attend(q, kv, indices, sink)[0], (q, kv, sink), d_out)
    return d_q.bfloat16(), d_kv, d_sink


def indexer_top_k(queries, keys, weights, count, q_offset):
    scores = reference.indexer_scores(queries.double(), keys.double(), weights.double(), q_offset).float()
    scores, indices = functional.pad(scores, (0, count), value=-math.inf).sort(descending=True, stable=True)
    return scores[:, :count], indices.int().masked_fill(scores == -math.inf, -1)[:, :count]


def install(assign=setattr, functions=(sparse_mla, sparse_mla_backward, indexer_top_k)):
    if WANTED:
        for function in functions:
            assign(ops, function.__name__, function)
