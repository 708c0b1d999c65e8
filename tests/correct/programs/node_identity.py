"""What a node would lose if it were created again. Each case returns what it got and what it wants."""

import ctypes
from ctypes import POINTER, byref, c_size_t, c_uint, c_uint64, c_void_p
from importlib.util import find_spec
from pathlib import Path

from correct.programs.compiled import LAYERS, CompiledDevice
from correct.programs.device import Device, finish_at_once
from support import cuda
from support.lab import main

REQUIRED_CLUSTER_WIDTH, REQUIRED_CLUSTER_HEIGHT, REQUIRED_CLUSTER_DEPTH = 11, 12, 13

CLUSTER_KERNEL = """
__global__ void cluster_size(int* out) {
  unsigned blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  if (blockIdx.x == 0) *out = blocks;
}
"""


class KernelTrace:
    """The node id and the grid width of each kernel that runs, from CUPTI's activity records."""

    _CONCURRENT_KERNEL = 10
    _GRID_X, _GRAPH_NODE_ID = 52, 144  # offsets in CUpti_ActivityKernel10
    _WITHIN_GRAPH = 0xFFFFFFFF  # the high half of a node's id names its graph or executable
    _Request = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
    _Complete = ctypes.CFUNCTYPE(None, c_void_p, c_uint, c_void_p, c_size_t, c_size_t)

    def __init__(self):
        self._library, self._buffers, self._kernels = self._load(), [], []
        self._callbacks = self._Request(self._request), self._Complete(self._complete)
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        self._call("cuptiActivityEnable", self._CONCURRENT_KERNEL)

    @staticmethod
    def _load():
        """Prefers the copy in NVIDIA's wheel, which PyTorch installs."""
        name, wheels = "libcupti.so.13", find_spec("nvidia")
        folders = wheels.submodule_search_locations if wheels else []
        found = (str(file) for folder in folders for file in Path(folder).glob(f"*/lib/{name}"))
        return ctypes.CDLL(next(found, name))

    def _call(self, symbol, *arguments):
        if status := getattr(self._library, symbol)(*arguments):
            raise RuntimeError(f"{symbol} failed with error {status}")

    def _request(self, address, size, most_records):
        buffer = (c_uint64 * 2**19)()
        self._buffers.append(buffer)
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), ctypes.sizeof(buffer), 0

    def _complete(self, _context, _stream, buffer, _size, used):
        record = c_void_p()
        while self._library.cuptiActivityGetNextRecord(c_void_p(buffer), c_size_t(used), byref(record)) == 0:
            if c_uint.from_address(record.value).value == self._CONCURRENT_KERNEL:
                node_id = c_uint64.from_address(record.value + self._GRAPH_NODE_ID).value
                grid = c_uint.from_address(record.value + self._GRID_X).value
                self._kernels.append((node_id & self._WITHIN_GRAPH, grid))

    def id_of(self, node):
        node_id = c_uint64()
        self._call("cuptiGetGraphNodeId", c_void_p(node), byref(node_id))
        return node_id.value & self._WITHIN_GRAPH

    def finish(self):
        self._call("cuptiActivityFlushAll", 1)
        self._call("cuptiActivityDisable", self._CONCURRENT_KERNEL)
        return self._kernels


def profiler_ids():
    """Profilers label a replayed kernel by its captured node's id. Here a grid's width names the kernel."""
    device = CompiledDevice()
    trace = KernelTrace()
    device.capture_layers(
        lambda layer: device.tick(device.side, grid=100 + layer),
        lambda layer: device.tick(device.main, grid=200 + layer),
    )
    captured = []
    for node in device.cu.nodes(device.graph):
        params = cuda.KernelParams()
        device.cu.cuGraphKernelNodeGetParams_v2(node, params)
        captured.append((trace.id_of(node), params.shape[0]))
    device.replay()
    finish_at_once((sorted(trace.finish()), sorted(captured)))


def cluster_by_function():
    """The cluster width is set on the function, and changes between the captured launches."""
    if Device().cu.attribute(cuda.COMPUTE_CAPABILITY_MAJOR) < 9:
        return {"skip": "needs a GPU with clusters"}
    device = CompiledDevice(CLUSTER_KERNEL, "cluster_size")
    function, sizes, widths = device.functions["cluster_size"], device.buffer(), [2, 4] * (LAYERS // 2)

    def side_work(layer):
        device.cu.cuFuncSetAttribute(function, REQUIRED_CLUSTER_WIDTH, widths[layer])
        device.cu.cuFuncSetAttribute(function, REQUIRED_CLUSTER_HEIGHT, 1)
        device.cu.cuFuncSetAttribute(function, REQUIRED_CLUSTER_DEPTH, 1)
        device.run("cluster_size", device.side, 8, 1, sizes + 4 * layer)

    device.capture_layers(side_work, lambda _: device.tick())
    device.replay()
    return device.words(sizes, LAYERS), widths


if __name__ == "__main__":
    main(globals())
