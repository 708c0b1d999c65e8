import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_uint64

import pytest

from support import cuda
from support.program import Program


def end_status(cu, stream):
    return cu.status("cuStreamEndCapture", stream, byref(c_uint64()))


def check_rewritten(cu, watch, program):
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(program.graph))
    assert lanes == watch.lanes(plain=13, preloaded=3)
    program.check(executable)


def test_an_empty_capture(any_cu, watch):
    program = Program(any_cu)
    with program.capturing():
        program.wait(1, 0)
        program.wait(0, 1)
    program.check(any_cu.instantiate(program.graph))
    watch.expect(rewritten=0)


def unjoined(cu, program):
    program.wait(1, 0)
    program.kernel(1)
    return 904


def synchronised(cu, program):
    assert cu.status("cuStreamSynchronize", program.streams[0]) == 900
    return 901


def allocated(cu, program):
    assert cu.status("cuMemAlloc_v2", byref(c_uint64()), 256) == 900
    return 901


def ended_on_a_side_stream(cu, program):
    assert end_status(cu, program.streams[1]) == 903
    return 901


@pytest.mark.parametrize("fault", [unjoined, synchronised, allocated, ended_on_a_side_stream])
def test_a_failed_capture_fails_as_usual_and_harms_no_later_one(cu, watch, fault):
    failed, program = Program(cu), Program(cu)
    cu.cuStreamBeginCapture_v2(failed.streams[0], cuda.GLOBAL)
    failed.layers(1)
    expected = fault(cu, failed)
    assert end_status(cu, failed.streams[0]) == expected
    program.streams = failed.streams
    with program.capturing():
        program.layers(4, side_work=program.memcpy)
    check_rewritten(cu, watch, program)


def test_calls_outside_a_capture_fail_as_usual(cu):
    assert end_status(cu, cu.stream()) == 401
    assert cu.status("cuStreamBeginCapture_v2", None, cuda.GLOBAL) == 900


@pytest.mark.parametrize(("programmatic", "expected"), [(0, 0), (1, 402)])
def test_parents_are_listed_without_edge_data_unless_that_would_lose_some(cu, programmatic, expected):
    program = Program(cu)
    with program.capturing():
        first, second = program.kernel(0), program.kernel(0, {cuda.PROGRAMMATIC: programmatic})
    parent, count = c_uint64(), c_uint64(1)
    status = cu.status("cuGraphNodeGetDependencies_v2", second.node, byref(parent), None, byref(count))
    assert status == expected
    assert programmatic or parent.value == first.node


def test_the_first_form_of_begin_capture(any_cu, watch):
    program = Program(any_cu)
    any_cu.cuStreamBeginCapture(program.streams[0])
    program.layers(4, side_work=program.memcpy)
    program.graph = any_cu.get("cuStreamEndCapture", program.streams[0])
    check_rewritten(any_cu, watch, program)


def test_captures_open_at_once_on_the_default_streams_of_several_threads(any_cu, watch):
    programs = [Program(any_cu, salt) for salt in (0, 1000, 2000, 3000)]
    all_open = threading.Barrier(len(programs), timeout=60)

    def capture(program):
        any_cu.cuCtxSetCurrent(any_cu.context)
        program.streams[0] = 0 if any_cu.per_thread else cuda.STREAM_PER_THREAD
        with program.capturing(cuda.THREAD_LOCAL):
            for _ in range(4):
                all_open.wait()
                program.layers(1, side_work=program.memcpy)

    with ThreadPoolExecutor(len(programs)) as pool:
        list(pool.map(capture, programs))
    for program in programs:
        check_rewritten(any_cu, watch, program)


def test_captures_open_at_once_on_two_devices(cu, watch):
    if cu.new("cuDeviceGetCount") < 2:
        pytest.skip("needs two devices")
    contexts, programs = [cu.new("cuDevicePrimaryCtxRetain", device) for device in (0, 1)], []
    for context in contexts:
        cu.cuCtxSetCurrent(context)
        programs.append(Program(cu))
        programs[-1].streams[0] = cu.stream()
    with programs[0].capturing(), programs[1].capturing():
        for context, program in [*zip(contexts, programs, strict=True)] * 4:
            cu.cuCtxSetCurrent(context)
            program.layers(1, side_work=program.memcpy)
    for program in programs:
        check_rewritten(cu, watch, program)


def test_instantiating_does_not_break_a_capture_that_is_open(cu, watch):
    finished, program = Program(cu), Program(cu)
    with finished.capturing():
        finished.layers(4, side_work=finished.memcpy)
    with program.capturing(cuda.RELAXED):  # the other modes forbid it
        program.layers(2)
        executable = cu.instantiate(finished.graph)
        program.layers(2)
    finished.check(executable)
    check_rewritten(cu, watch, program)
    watch.expect(rewritten=2)


def test_two_captures_into_one_graph(any_cu, watch):
    program = Program(any_cu)
    program.graph, frontier = any_cu.new("cuGraphCreate", 0), []
    for _ in range(2):
        arguments = program.graph, cuda.handles(frontier), None, len(frontier), cuda.GLOBAL
        any_cu.cuStreamBeginCaptureToGraph(program.streams[0], *arguments)
        program.layers(2, side_work=program.memcpy)
        frontier = any_cu.frontier(program.streams[0])
        assert any_cu.get("cuStreamEndCapture", program.streams[0]) == program.graph
    executable, lanes = any_cu.counting_lanes(lambda: any_cu.instantiate(program.graph))
    assert lanes <= watch.lanes(plain=13, preloaded=5)  # side streams start afresh in the second capture
    program.check(executable)
    watch.expect(rewritten=1)
