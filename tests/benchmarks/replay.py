"""Early side work, the hand fix and inlane side by side in one process. Needs a GPU and PyTorch.

INLANE_SKIP='plain*' inlane run -- python tests/benchmarks/replay.py
"""

import ctypes
import os
import statistics
import sys
import time
from pathlib import Path

import torch

import inlane

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from pytorch_layers import Model, trace

VARIANTS = {"plain, early": True, "plain, by hand": False, "inlane, early": True}
COPIES = 32
ROUNDS = 300


def mib_per_executable(graph):
    """The driver takes memory in 2 MiB steps, so this averages over many executables, which it keeps."""
    driver = ctypes.CDLL("libcuda.so.1")
    handle = ctypes.c_void_p(graph.raw_cuda_graph())
    free = torch.cuda.mem_get_info()[0]
    for _ in range(COPIES):
        executable = ctypes.c_void_p()
        assert driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), handle, ctypes.c_uint64(0)) == 0
        assert driver.cuGraphLaunch(executable, None) == 0
    torch.cuda.synchronize()
    return (free - torch.cuda.mem_get_info()[0]) / COPIES / 2**20


def seconds(action):
    start = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main():
    if not inlane.is_preloaded() or os.environ.get("INLANE_SKIP") != "plain*":
        raise SystemExit(__doc__)
    model, graphs, outputs = Model(), {}, {}
    for name, early in VARIANTS.items():
        with inlane.graph_label(name):
            graphs[name], outputs[name] = model.capture(early, keep_graph=True)
    instantiations = [{name: seconds(graph.instantiate) for name, graph in graphs.items()} for _ in range(15)]
    replays = [{name: seconds(graph.replay) for name, graph in graphs.items()} for _ in range(ROUNDS)]
    memory = {name: mib_per_executable(graph) for name, graph in graphs.items()}

    def median(rounds, name):
        return statistics.median(times[name] for times in rounds)

    print(torch.cuda.get_device_name())
    print(f"{'':15} kernels  lanes  overlap  replay us  / by hand  MiB each  instantiate ms  same output")
    for name, graph in graphs.items():
        traced, replay = trace(graph), median(replays, name)
        print(
            f"{name:15} {traced['kernels']:7} {traced['streams']:6} {traced['side_overlap']:8.0%}"
            f" {replay * 1e6:10.0f} {replay / median(replays, 'plain, by hand'):10.3f} {memory[name]:9.2f}"
            f" {median(instantiations, name) * 1e3:15.1f}"
            f"  {torch.equal(outputs[name], outputs['plain, early'])}"
        )


if __name__ == "__main__":
    main()
