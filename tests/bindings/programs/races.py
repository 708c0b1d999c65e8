"""Graphs for inlane.verify."""

from ctypes import c_uint32
from dataclasses import asdict

import inlane
from support import cuda
from support.lab import Lab, main


def planted(faulty):
    """200 layers of four nodes. In one, both branches use the same workspace."""
    lab = Lab()
    state = lab.buffer(1)
    x, a, b = state, state + 4, state + 8
    with lab.capturing():
        for layer in range(200):
            lab.launch("norm", lab.main, x, x, cycles=0)
            lab.wait(lab.side, lab.main)
            lab.launch("shared_expert", lab.side, b if faulty and layer == 137 else a, x, salt=1, cycles=0)
            lab.launch("routed_expert", lab.main, b, salt=layer, cycles=0)
            lab.wait(lab.main, lab.side)
            lab.launch("combine", lab.main, x, a, b, cycles=0)
    verdict = inlane.verify(lab.graph, (x, 4))
    restored = [lab.read(word) for word in (x, a, b)] == [1, 0, 0]
    return asdict(verdict) | {
        "size": len(lab.cu.nodes(lab.graph)),
        "planted": [549, 550],
        "restored": restored,
    }


def varying():
    """A host function counts in memory that is not restored, and a kernel picks that up."""
    lab = Lab()
    out, pinned = lab.buffer(), lab.cu.new("cuMemHostAlloc", 256, 0)

    @cuda.HostFunction
    def count(_):
        c_uint32.from_address(pinned).value += 1

    with lab.capturing():
        lab.cu.cuLaunchHostFunc(lab.main, count, None)
        lab.launch("sample", lab.main, out, pinned)
        lab.launch("norm", lab.main, out, out)
    verdict = inlane.verify(lab.graph, (out, 4))
    return verdict.result, verdict.nodes


def early_read():
    lab = Lab()
    source, middle, out = lab.buffer(1), lab.buffer(), lab.buffer()
    with lab.capturing():
        lab.wait(lab.side, lab.main)
        lab.launch("produce", lab.side, middle, source)
        lab.launch("consume", lab.main, out, middle)
        lab.wait(lab.main, lab.side)
    lab.replay()
    return [inlane.verify(lab.graph, (out, 4), scratch=scratch).result for scratch in ((), (middle, 4))]


def refusals():
    lab = Lab()
    out = lab.buffer()
    with lab.capturing():
        lab.cu.cuMemFreeAsync(lab.cu.new("cuMemAllocAsync", 256, lab.main), lab.main)
    messages = []
    for call in [
        lambda: inlane.verify(lab.graph, []),
        lambda: inlane.verify(lab.graph, (4096, 4)),
        lambda: inlane.verify(0, (out, 4)),
        lambda: inlane.verify(lab.graph, (out, 4)),
        lambda: inlane.declare_scratch((4096, 4)),
        lambda: inlane.declare_kernel("expand", reads=[0], writes=[0]),
    ]:
        try:
            call()
        except ValueError as error:
            messages.append(str(error))
    return messages


main(globals())
