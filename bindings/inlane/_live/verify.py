"""Proves a race in a graph by replaying it in different legal orders."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

from inlane._live import c_api
from inlane._live.buffers import Range, flatten, range_of
from inlane._live.library import any_api, handle_of

Result = Literal["clear", "race", "nondeterministic"]
_RESULTS: tuple[Result, ...] = ("clear", "race", "nondeterministic")


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. It is true if the graph is clear."""

    result: Result
    nodes: tuple[int, ...]  # the racing pair, or the node that varies by itself, by creation order
    orders: int
    complete: bool  # every unordered pair ran both ways round
    message: str

    def __bool__(self) -> bool:
        return self.result == "clear"

    def __str__(self) -> str:
        return self.message


def _temporaries_of(graph: object) -> list[Range]:
    """The free blocks of a PyTorch graph's pool."""
    if not hasattr(graph, "pool"):
        return []
    ranges = []
    for segment in sys.modules["torch"].cuda.memory_snapshot():
        address = segment["address"]
        for block in segment["blocks"] if tuple(segment["segment_pool_id"]) == tuple(graph.pool()) else ():
            if block["state"] == "inactive":
                ranges.append((address, block["size"]))
            address += block["size"]
    return ranges


def _on_device_of(buffers: list[Any]) -> AbstractContextManager[object]:
    tensor = next((buffer for buffer in buffers if getattr(buffer, "is_cuda", False)), None)
    return nullcontext() if tensor is None else sys.modules["torch"].cuda.device(tensor.device)


def _listed(ranges: list[Range]) -> tuple[object, int]:
    return (c_api.Buffer * len(ranges))(*(c_api.Buffer(*one) for one in ranges)), len(ranges)


def verify(
    graph: object,
    outputs: object,
    *,
    state: object = None,
    scratch: object = (),
    orders: int = 32,
    seed: int = 0,
) -> Verdict:
    """Replays the graph in up to `orders` legal orders, and compares `outputs` bit for bit.

    `graph` is a torch.cuda.CUDAGraph(keep_graph=True) or a graph's handle. The other three are tensors, CUDA
    arrays or (address, size), alone or in lists and dictionaries. `state` is restored before each replay and
    at the end; by default that is all that the graph may write. `scratch` is zeroed before each replay, as
    are the temporaries of a PyTorch graph. It needs no preload. Raises ValueError if the graph cannot be
    replayed.
    """
    if not (1 <= orders < 2**32 and 0 <= seed < 2**64):
        raise ValueError("orders must be at least 1, and seed must not be negative")
    request = c_api.VerifyRequest(
        handle_of(graph),
        *_listed(list(map(range_of, flatten(outputs)))),
        *((None, 0) if state is None else _listed(list(map(range_of, flatten(state))))),
        *_listed([*map(range_of, flatten(scratch)), *_temporaries_of(graph)]),
        orders,
        seed,
    )
    found = c_api.VerifyResult()
    with _on_device_of(flatten(outputs)):
        c_api.check(any_api().verify(request, found))
    nodes = tuple(found.nodes[: found.node_count])
    return Verdict(
        _RESULTS[found.verdict],
        nodes,
        found.orders,
        bool(found.complete),
        found.message.decode(errors="backslashreplace"),
    )
