"""Updates, node handles and user objects. Each case returns what it got and what it wants."""

import threading
from ctypes import c_uint32

from correct.programs.device import DEFAULT_STREAM, Device, Mix, finish_at_once
from support import cuda
from support.lab import main, mix

PINNED_LAYERS = 8


def _early_side_work(device, kernel, junk, layers):
    """Gives inlane something to rewrite."""
    for _ in range(layers):
        kernel(device.main, junk)
        device.wait(device.side, device.main)
        kernel(device.side, junk + 4)
        kernel(device.main, junk)
        device.wait(device.main, device.side)
        kernel(device.main, junk)


def _sinks_created_in_reverse(count):
    """Alike branches end the graph, and one starts with a memset. The update records them last to first."""
    device = Device()
    expert, streams = Mix(device, "expert"), [device.cu.stream() for _ in range(count)]

    def capture(order, salt):
        junk, outputs = device.buffer(), [device.buffer() for _ in streams]
        with device.capturing():
            _early_side_work(device, expert, junk, 6)
            for i in order:
                device.wait(streams[i], device.main)
                if i == 1:
                    device.cu.cuMemsetD32Async(outputs[i], salt + i, 1, streams[i])
                else:
                    expert(streams[i], outputs[i], salt=salt + i)
                expert(streams[i], outputs[i], outputs[i])
            for stream in streams:
                device.wait(device.main, stream)
        return outputs

    capture(range(count), 0)
    executable = device.replay()
    outputs = capture(reversed(range(count)), 100)
    status = device.update(executable)
    device.replay(executable)
    return (
        {"status": status, "outputs": [device.read(output) for output in outputs]},
        {"status": 0, "outputs": [mix(100 + i) for i in range(count)]},
    )


def update_three_sinks_created_in_reverse():
    return _sinks_created_in_reverse(3)


def update_eight_sinks_created_in_reverse():
    return _sinks_created_in_reverse(8)


def update_after_harmless_repair():
    """The first capture fills a constant table lazily, twice.

    The second has no stray, and records the two branches the other way round.
    """
    device = Device()
    gemm, table, outputs = Mix(device, "gemm"), device.buffer(), [device.buffer() for _ in range(4)]

    def capture(is_first, salt):
        with device.capturing():
            for output in outputs[:2]:
                if is_first:
                    device.cu.cuMemsetD32Async(table, 5, 1, DEFAULT_STREAM)
                gemm(device.main, output, table, salt=salt)
            device.wait(device.side, device.main)
            branches = [(device.side, outputs[2]), (device.main, outputs[3])]
            for stream, output in branches if is_first else reversed(branches):
                gemm(stream, output, salt=salt)
            device.wait(device.main, device.side)
            gemm(device.main, outputs[0], outputs[2], outputs[3])

    capture(is_first=True, salt=1)
    executable = device.replay()
    capture(is_first=False, salt=2)
    status = device.update(executable)
    device.replay(executable)
    return {"status": status, "output": device.read(outputs[1])}, {"status": 0, "output": mix(5, salt=2)}


def user_object_released_from_graph():
    """The executable lets go by an update, and the graph by a release. Nothing else holds the object."""
    device = Device()
    work, junk, destroyed = Mix(device, "work"), device.buffer(), threading.Event()
    destructor = cuda.HostFunction(lambda _: destroyed.set())
    with device.capturing():
        _early_side_work(device, work, junk, 8)
    first = device.graph
    no_destructor_sync = move_reference = 1
    user_object = device.cu.new("cuUserObjectCreate", 1, destructor, 1, no_destructor_sync)
    device.cu.cuGraphRetainUserObject(first, user_object, 1, move_reference)
    executable = device.instantiate()
    with device.capturing():
        _early_side_work(device, work, junk, 8)
    status = device.update(executable)
    device.cu.cuGraphReleaseUserObject(first, user_object, 1)
    device.cu.cuCtxSynchronize()
    finish_at_once(({"status": status, "destroyed": destroyed.wait(3)}, {"status": 0, "destroyed": True}))


class PinnedLayers:
    """Each layer has a slow producer, then an upload or a download on the side, and then a consumer.

    The consumer also has an edge from the producer, which the path through the copy implies.
    """

    def __init__(self, device, kernel, salt):
        self._device, self._salt = device, salt
        values, self._outputs, junk = device.buffer(), device.buffer(), device.buffer()
        upload, self.downloads, self.copies = device.pinned(salt), device.pinned(), []
        with device.capturing():
            for i in range(PINNED_LAYERS):
                value = values + 4 * i
                kernel(device.main, value, salt=salt + i, cycles=200_000)
                to, source = (self.downloads + 4 * i, value) if i % 2 else (junk + 4 * i, upload)
                device.wait(device.side, device.main)
                device.cu.cuMemcpyAsync(to, source, 4, device.side)
                self.copies += device.cu.frontier(device.side)
                device.wait(device.main, device.side)
                kernel(device.main, self._outputs + 4 * i, value)
                device.wait(device.side, device.main)
                kernel(device.side, junk + 128)
                kernel(device.main, junk + 132)
                device.wait(device.main, device.side)

    def wrong_layers(self):
        outputs = self._device.words(self._outputs, PINNED_LAYERS)
        return [i for i, output in enumerate(outputs) if output != mix(self._salt + i)]


def disabled_pinned_copies_keep_order():
    """Each consumer must wait for its producer, even if inlane dropped the edge between the two."""
    device = Device()
    layers = PinnedLayers(device, Mix(device, "work"), salt=10)
    executable = device.instantiate()
    for node in layers.copies:
        device.cu.cuGraphNodeSetEnabled(executable, node, 0)
    device.replay(executable)
    return layers.wrong_layers(), []


def update_and_retarget_pinned_copies():
    """After an update, a node of the first graph still names its copy in the executable."""
    device = Device()
    work = Mix(device, "work")
    first = PinnedLayers(device, work, salt=10)
    executable = device.replay()
    second = PinnedLayers(device, work, salt=50)
    update = device.update(executable)
    target = device.pinned()
    params = cuda.MemcpyParams.of_word(target, device.buffer(42))
    retarget = device.cu.status(
        "cuGraphExecMemcpyNodeSetParams", executable, first.copies[1], params, device.cu.context
    )
    device.replay(executable)
    downloads = [c_uint32.from_address(address).value for address in (target, second.downloads + 4 * 3)]
    return (
        {"statuses": [update, retarget], "wrong layers": second.wrong_layers(), "downloads": downloads},
        {"statuses": [0, 0], "wrong layers": [], "downloads": [42, 50 + 3]},
    )


if __name__ == "__main__":
    main(globals())
