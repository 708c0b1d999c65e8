"""Runs the named path again and again under libinlane_failing.so, failing the next of its calls each time.

These are the paths that failing_calls.py does not take. Prints how often each function failed.
"""

import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from ctypes import CDLL, byref, c_char_p, c_uint64
from functools import cache
from itertools import count

import inlane
from support import cuda
from support.lab import LEGACY, Lab, mix
from support.program import Program, layered

INVALIDATED = 901

fail = CDLL(None).fail_own_call
fail.restype = c_char_p


def event_nodes():
    cu = cuda.Cuda()
    program, event = Program(cu), cu.new("cuEventCreate", 2)

    def side_work(stream):
        program.kernel(stream)
        cu.cuEventRecordWithFlags(event, program.streams[stream], 1)
        cu.cuStreamWaitEvent(program.streams[stream], event, 1)

    with program.capturing():
        program.layers(1, side_work=side_work)
    program.check(cu.instantiate(program.graph))


def empty_nodes():
    cu = cuda.Cuda()
    program = Program(cu)

    def side_work(stream):
        empty = cu.add_node(program.graph, cuda.NodeParams(cuda.EMPTY), [program.kernel(stream).node])
        cu.cuStreamUpdateCaptureDependencies_v2(program.streams[stream], cuda.handles([empty]), None, 1, 1)

    with program.capturing():
        _, _, program.graph, *_ = info = [c_uint64() for _ in range(6)]
        cu.cuStreamGetCaptureInfo_v3(program.streams[0], *map(byref, info))
        program.layers(1, side_work=side_work)
    program.check(cu.instantiate(program.graph))


def unmovable_nodes():
    cu = cuda.Cuda()
    program = Program(cu)
    with program.capturing():
        cu.cuMemFreeAsync(cu.new("cuMemAllocAsync", 256, program.streams[0]), program.streams[0])
        program.kernel(0)
        program.kernel(0, {cuda.PROGRAMMATIC: 1})
    program.check(cu.instantiate(program.graph))
    outer = cu.new("cuGraphCreate", 0)
    inner = layered(cu, 1)
    cu.add_node(outer, cuda.NodeParams(cuda.CHILD, graph=inner.graph))
    inner.check(cu.instantiate(outer))


@cache
def second_context():
    return cuda.Cuda().new("cuCtxCreate_v2", 0, 0)


def another_context():
    other = second_context()
    cu = cuda.Cuda()
    program = layered(cu, 1)
    cu.cuCtxSetCurrent(other)
    executable = cu.instantiate(program.graph)
    assert cu.new("cuCtxGetCurrent") == other
    cu.cuCtxSetCurrent(cu.context)
    program.check(executable)


def first_fill():
    cu = cuda.Cuda()
    program = Program(cu)
    with program.capturing():
        program.kernel(0)
        program.memset(0)
        program.kernel(0)
    program.check(cu.instantiate(program.graph))


def strays():
    """The program's own graph lacks the expansion, so it uses whatever is in the scratch."""
    lab = Lab()
    weight, scratch, out = lab.buffer(5), lab.buffer(), lab.buffer()
    inlane.declare_scratch((scratch, 4))
    executable = None
    for _ in range(2):
        with lab.capturing():
            lab.launch("expand", LEGACY, scratch, weight, attributes=[(cuda.PRIORITY, -1)])
            lab.launch("gemm", lab.main, out, scratch)
        if executable is None:
            executable = lab.instantiate()
        else:
            lab.cu.cuGraphExecUpdate_v2(executable, lab.graph, cuda.UpdateResult())
        lab.write(scratch, 7)
        lab.replay(executable)
        assert lab.read(out) in (mix(mix(5)), mix(7))


def late_repair():
    """The second piece proves the first, unless a call fails."""
    lab = Lab()
    scratch, pieces = lab.buffer(), []
    for value in (5, 6):
        weight, out = lab.buffer(value), lab.buffer()
        with lab.capturing():
            lab.launch("expand", LEGACY, scratch, weight)
            lab.launch("gemm", lab.main, out, scratch)
        pieces.append((lab.instantiate(), out, value))
    for executable, out, value in pieces:
        lab.write(scratch, 7)
        lab.replay(executable)
        assert lab.read(out) in (mix(mix(value)), mix(7))


def held_back_strays():
    """On a blocking stream, the program's own capture fails."""
    lab = Lab(blocking=True)
    weight, scratch, out = lab.buffer(5), lab.buffer(), lab.buffer()
    inlane.declare_scratch((scratch, 4))
    with inlane.graph_label("a label that is too long to be stored in place"), lab.capturing():
        lab.launch("expand", LEGACY, scratch, weight)
        lab.launch("gemm", lab.main, out, scratch)
    if lab.status != INVALIDATED:
        lab.replay()
        assert lab.read(out) == mix(mix(5))


def eager_work():
    """The program's own launches race, so only a separate word shows that both ran."""
    lab = Lab()
    scratch, outs = lab.buffer(), [lab.buffer(), lab.buffer()]
    for stream, out in zip((LEGACY, lab.main), outs, strict=True):
        assert lab.launch("expand", stream, scratch) == 0
        assert lab.launch("gemm", stream, out, salt=3) == 0
    assert [lab.read(out) for out in outs] == [3, 3]


def verify():
    """It may raise, but must not give a wrong verdict, nor harm the graph."""
    lab = Lab()
    source, middle, out = lab.buffer(1), lab.buffer(), lab.buffer()
    with lab.capturing():
        lab.launch("produce", lab.main, middle, source)
        lab.launch("consume", lab.main, out, middle)
    try:
        assert inlane.verify(lab.graph, (out, 4), scratch=(middle, 4)).result == "clear"
    except (RuntimeError, ValueError) as error:
        assert "failed with error 2" in str(error), error
    lab.replay()
    assert lab.read(out) == mix(mix(1))


def attempt(path, nth):
    """Returns the function that failed, if there were that many calls."""
    fail(nth)
    try:
        path()
    except Exception as error:
        raise RuntimeError(f"call {nth}, {fail(0)}: {error!r}") from error
    return fail(0)


def attempt_in_a_new_process(path, nth):
    with ProcessPoolExecutor(1) as process:
        return process.submit(attempt, path, nth).result()


def main():
    path, failures = globals()[sys.argv[1]], Counter()
    run = attempt_in_a_new_process if path is first_fill else attempt  # a process loads the fill once
    for nth in count(1):
        if not (symbol := run(path, nth)):
            break
        failures[symbol.decode()] += 1
    print(json.dumps(failures))


if __name__ == "__main__":
    main()
