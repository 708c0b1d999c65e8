"""Graphs of width 2 whose nodes cannot safely be created again. Each case returns its traced lanes."""

import json
import tempfile
from ctypes import byref, c_size_t, c_uint64
from pathlib import Path

import torch

from support import cuda
from support.lab import main

MAX_DYNAMIC_SHARED_BYTES = 8

SHARED_MEMORY_KERNEL = """
__global__ void with_shared(int* count) {
  extern __shared__ int shared[];
  shared[0] = 1;
  __syncthreads();
  if (threadIdx.x == 0 && blockIdx.x == 0) atomicAdd(count, shared[0]);
}
"""


def _traced_lanes(replay):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        replay()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    return len({event["args"]["stream"] for event in events if event.get("cat") == "kernel"})


def shared_memory_limit_lowered():
    """As FlashInfer does, the program sets a function's shared-memory limit before each launch."""
    from correct.programs.compiled import CompiledDevice  # only this case needs CuPy

    torch.zeros(1, device="cuda")
    device = CompiledDevice(SHARED_MEMORY_KERNEL, "with_shared")

    def launch(stream, size):
        device.cu.cuFuncSetAttribute(device.functions["with_shared"], MAX_DYNAMIC_SHARED_BYTES, size)
        device.run("with_shared", stream, 1, 32, device.ticks, shared=size)

    device.capture_layers(lambda _: launch(device.side, 128), lambda _: launch(device.main, 32))
    executable = device.replay()
    return {
        "nodes": len(device.cu.nodes(device.graph)),
        "kernels run": device.read(device.ticks),
        "lanes": _traced_lanes(lambda: device.replay(executable)),
    }


def ipc_exported_pool():
    """A second capture uses a pool that a custom all-reduce exported after the first."""
    x, weights = torch.randn(8, 256, device="cuda"), torch.randn(256, 256, device="cuda") / 16
    side_stream, main_stream = torch.cuda.Stream(), torch.cuda.Stream()

    def step():
        y = x * 1
        for _ in range(43):
            side_stream.wait_stream(main_stream)
            with torch.cuda.stream(side_stream):
                doubled = y * 2
            product = (y @ weights).tanh()
            main_stream.wait_stream(side_stream)
            y = product + doubled * 0.1
        return y

    def capture(pool=None):
        torch.cuda.synchronize()
        with torch.cuda.stream(main_stream):
            step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool, stream=main_stream):
            output = step()
        torch.cuda.synchronize()
        return graph, output

    cu, start, size = cuda.Cuda(), c_uint64(), c_size_t()
    first, first_output = capture()
    cu.cuMemGetAddressRange_v2(byref(start), byref(size), first_output.data_ptr())
    cu.cuIpcGetMemHandle(cuda.IpcHandle(), start)
    second, second_output = capture(first.pool())
    return {
        "lanes before the export": _traced_lanes(first.replay),
        "lanes": _traced_lanes(second.replay),
        "uses the exported block": 0 <= second_output.data_ptr() - start.value < size.value,
    }


if __name__ == "__main__":
    main(globals())
