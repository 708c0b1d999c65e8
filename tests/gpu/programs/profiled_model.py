"""Replays a small PyTorch model until `inlane run --profile` is done with it, and then traces it itself.

Prints the host's time for a launch before and after, and the GPU's time for each graph, in microseconds.
"""

import json
import statistics
import sys
import time

import torch

import inlane

LAYERS = 40
DELAY = 40_000  # cycles, or about 20 us


def capture(label: str, on_path: int = 0, in_slack: int = 0) -> torch.cuda.CUDAGraph:
    """Each layer has a product, which a side branch overlaps, and then a sleep. Delays are in cycles."""
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with inlane.graph_label(label), torch.cuda.graph(graph):
        for layer in range(LAYERS):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side), inlane.label(f"layers.{layer}.gate"):
                counter.add_(1)
                torch.cuda._sleep(1000 + in_slack)
            with inlane.label(f"layers.{layer}.mlp"):
                torch.mm(x, weight, out=y)
            torch.cuda.current_stream().wait_stream(side)
            with inlane.label(f"layers.{layer}.sleep"):
                torch.cuda._sleep(20_000 + on_path)
    return graph


def launch_us(graph: torch.cuda.CUDAGraph, times: int) -> float:
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        graph.replay()
        taken.append(time.perf_counter() - started)
        torch.cuda.synchronize()
    return 1e6 * statistics.median(taken)


def gpu_us(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    start.record()
    for _ in range(10):
        graph.replay()
    end.record()
    end.synchronize()
    return 100 * start.elapsed_time(end)


x, weight, y, counter = (
    torch.ones(size, device="cuda") for size in ((64, 4096), (4096, 4096), (64, 4096), 1)
)
torch.mm(x, weight, out=y)
graphs = [
    capture("decode bs=1"),
    capture("decode bs=2", on_path=DELAY),
    capture("decode bs=3", in_slack=DELAY),
]
before = launch_us(graphs[0], 200)
for graph in graphs * 2:  # The second turn serves a step whose first fell into the rest between two windows.
    launch_us(graph, 300)
    time.sleep(1.2)
by_events = list(map(gpu_us, graphs))
after = launch_us(graphs[0], 200)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    launch_us(graphs[0], 12)
profile.export_chrome_trace(sys.argv[1])
print(json.dumps({"before": before, "after": after, "gpu": by_events, "launches": counter.item() // LAYERS}))
