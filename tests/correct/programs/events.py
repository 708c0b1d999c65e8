"""Nodes that name one event, and that only the order of their creation puts in order.

Each case returns what it got and what it wants.
"""

from ctypes import byref, c_int, c_uint64

from correct.programs.compiled import LAYERS, MICROSECOND, CompiledDevice
from support.cuda import handles
from support.lab import main

EXTERNAL = 1  # the flag that makes a captured record or wait a node
SET_DEPENDENCIES = 1

KERNELS = """
__global__ void slow_tick(int* count, int cycles) {
  idle(cycles);
  atomicAdd(count, 1);
}

__global__ void copy_word(int* to, const int* from) { *to = *(const volatile int*)from; }

__global__ void ncclDevKernel_mock(int* count, int cycles) {
  if (threadIdx.x == 0 && blockIdx.x == 0) {
    idle(cycles);
    atomicAdd(count, 1);
  }
}
"""


def _graph_under_capture(cu, stream):
    graph = c_uint64()
    cu.cuStreamGetCaptureInfo_v3(stream, byref(c_int()), byref(c_uint64()), byref(graph), None, None, None)
    return graph.value


def _continue_after(cu, stream, nodes):
    cu.cuStreamUpdateCaptureDependencies_v2(stream, handles(nodes), None, len(nodes), SET_DEPENDENCIES)


def nccl_serial_event():
    """After a launch, NCCL's serial event must cover the graph's last collective.

    These are the calls of NCCL 2.30's ncclStrongStreamAcquire, ncclLaunchFinish and ncclStrongStreamRelease,
    in a model that uses one stream.
    """
    device = CompiledDevice(KERNELS, "copy_word", "ncclDevKernel_mock")
    cu, done, seen = device.cu, device.buffer(), device.buffer()
    serial, eager_stream = device.event(), cu.stream()

    def eager_collective():
        device.run("copy_word", eager_stream, 1, 1, seen, done)
        cu.cuEventRecord(serial, eager_stream)

    eager_collective()
    cu.cuCtxSynchronize()
    with device.capturing():
        for layer in range(LAYERS):
            device.tick()
            if layer == 0:
                device.wait(device.side, device.main)
                _continue_after(cu, device.side, [])
                cu.cuStreamWaitEvent(device.side, serial, EXTERNAL)
            device.wait(device.main, device.side)
            device.run("ncclDevKernel_mock", device.main, 2, 32, done, cycles=500 * MICROSECOND)
            graph, collective = _graph_under_capture(cu, device.main), cu.frontier(device.main)
            _continue_after(cu, device.side, collective)
            record = cu.new("cuGraphAddEventRecordNode", graph, None, 0, serial)
            cu.cuGraphAddDependencies_v2(graph, handles(collective), handles([record]), None, 1)
            _continue_after(cu, device.side, [record])
        device.tick()

    executable, finished = device.instantiate(), []
    for launch in range(10):
        cu.cuGraphLaunch(executable, device.main)
        cu.cuStreamWaitEvent(eager_stream, serial, 0)
        eager_collective()
        finished.append(device.read(seen) - launch * LAYERS)
    return finished, [LAYERS] * 10


def external_event_in_graph():
    """An external record, and a later wait for the same event, lie on two branches of one graph."""
    device = CompiledDevice(KERNELS, "slow_tick", "copy_word")
    written, copied, events = device.buffer(), device.buffer(), [device.event() for _ in range(LAYERS)]
    for event in events:
        device.cu.cuEventRecord(event, device.side)
    device.cu.cuCtxSynchronize()

    def write(layer):
        device.run("slow_tick", device.side, 1, 1, written + 4 * layer, cycles=200 * MICROSECOND)
        device.cu.cuEventRecordWithFlags(events[layer], device.side, EXTERNAL)

    def copy(layer):
        device.tick()
        device.cu.cuStreamWaitEvent(device.main, events[layer], EXTERNAL)
        device.run("copy_word", device.main, 1, 1, copied + 4 * layer, written + 4 * layer)

    device.capture_layers(write, copy)
    executable, reads = device.instantiate(), []
    for _ in range(5):
        device.replay(executable)
        reads.append(device.words(copied, LAYERS))
    return reads, [[replay + 1] * LAYERS for replay in range(5)]


if __name__ == "__main__":
    main(globals())
