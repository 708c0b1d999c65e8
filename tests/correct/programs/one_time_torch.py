"""Deliberate one-time work in PyTorch. Each case returns what it got and what it wants."""

import struct

import torch

from support.lab import main


def lazy_histogram():
    """Each layer clears the shared expert histogram on its first call, outside the graph."""
    histogram = torch.ones(64, device="cuda")
    torch.ones(64, device="cuda").zero_().add_(1)  # loads the kernels
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(3):
            with torch.cuda.stream(torch.cuda.default_stream()):
                histogram.zero_()
            histogram.add_(1)
    torch.cuda.synchronize()
    for _ in range(4):
        graph.replay()
    return histogram[0].item(), 3 * 4


def snapshot_stays_out():
    """A one-off copy goes into a tensor that is then freed. A replay must not write to its old block."""
    from correct.programs.compiled import CompiledDevice  # only this case needs CuPy

    device = CompiledDevice()
    state, snapshot = torch.ones(1024, device="cuda"), torch.zeros(1024, device="cuda")
    state.add_(0)  # loads the kernel
    torch.cuda.synchronize()
    [seven] = struct.unpack("I", struct.pack("f", 7.0))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream().cuda_stream
        device.tick(stream)
        device.cu.cuMemsetD32Async(state.data_ptr(), seven, len(state), stream)
        with torch.cuda.stream(torch.cuda.default_stream()):
            snapshot.copy_(state)
        state.add_(1)
    torch.cuda.synchronize()
    saved, block = snapshot[0].item(), snapshot.data_ptr()
    del snapshot
    others = [torch.zeros(1024, device="cuda") for _ in range(8)]
    graph.replay()
    torch.cuda.synchronize()
    got = {
        "snapshot": saved,
        "block reused": any(other.data_ptr() == block for other in others),
        "sum of the other tensors": sum(other.sum().item() for other in others),
    }
    return got, {"snapshot": 1, "block reused": True, "sum of the other tensors": 0}


if __name__ == "__main__":
    main(globals())
