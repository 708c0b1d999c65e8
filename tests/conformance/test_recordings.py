"""What the recorder and the graph reader make of a live graph."""

import os
import random
from ctypes import byref, c_int, c_void_p

import pytest

import inlane
from support import cuda
from support.program import Program, layered


def column(recording, key, default=None):
    return [node.get(key, default) for node in recording["before"]["nodes"]]


def test_streams_forks_and_joins(any_cu, last_recording):
    program = Program(any_cu)
    with inlane.graph_label("decode bs=8"), program.capturing():
        program.layers(2, side_work=program.memset)
    any_cu.instantiate(program.graph)
    recording = last_recording()
    assert recording["source"]["label"] == "decode bs=8"
    assert column(recording, "stream") == [step.stream for step in program.steps]
    assert column(recording, "kind") == [step.kind for step in program.steps]
    waits = recording["before"]["waits"]
    assert [(wait["stream"], wait["source"]) for wait in waits] == [
        (1, 0),
        (0, 1),
        (1, 0),
        (2, 0),
        (0, 2),
        (0, 1),
    ] * 2
    assert [wait["nodes"] for wait in waits[:2]] == [[0], [2]]


def test_streams_of_random_captures(cu, last_recording):
    for seed in range(40):
        program = Program(cu)
        with program.capturing():
            program.at_random(random.Random(seed), 40, 6)
        cu.instantiate(program.graph)
        pairs = set(
            zip(column(last_recording(), "stream"), (step.stream for step in program.steps), strict=True)
        )
        assert len(pairs) == len(dict(pairs)) == len({actual for _, actual in pairs})
        assert None not in dict(pairs)


@pytest.mark.parametrize(
    "symbol", ["cuStreamUpdateCaptureDependencies", "cuStreamUpdateCaptureDependencies_v2"]
)
def test_dependencies_set_by_hand(any_cu, last_recording, symbol):
    program = Program(any_cu)
    with program.capturing():
        program.kernel(0)
        program.wait(1, 0)
        side, main = program.kernel(1), program.kernel(0)
        data = [None] if symbol.endswith("_v2") else []
        getattr(any_cu, symbol)(program.streams[0], cuda.handles([main.node, side.node]), *data, 2, 1)
        program.kernel(0)
        program.wait(2, 0)
        program.wait(0, 1)
    any_cu.instantiate(program.graph)
    assert column(last_recording(), "stream") == [0, 1, 0, 0]


def test_a_stream_handle_reused_within_a_capture(cu, last_recording):
    program = Program(cu)
    with program.capturing():
        for _ in range(3):
            program.wait(1, 0)
            program.kernel(1)
            program.wait(0, 1)
            cu.cuStreamDestroy_v2(program.streams.pop(1))
    cu.instantiate(program.graph)
    assert column(last_recording(), "stream") == [1, 2, 3]


def test_a_node_added_under_a_reused_handle_has_no_stream(cu, last_recording):
    program = layered(cu, 1)
    cu.cuGraphDestroyNode(program.steps[1].node)
    cu.add_node(program.graph, cuda.NodeParams(cuda.EMPTY))
    cu.instantiate(program.graph)
    assert column(last_recording(), "stream")[-2:] == [0, None]


def test_kernel_details_and_edge_data(cu, last_recording):
    program = Program(cu)
    with program.capturing():
        program.kernel(0, {cuda.PRIORITY: -1})
        program.kernel(0, {cuda.PROGRAMMATIC: 1})
    cu.instantiate(program.graph)
    first, second = last_recording()["before"]["nodes"]
    assert (first["name"], first["grid"], first["attributes"]) == ("mix", [1, 1, 1], {"priority": -1})
    assert second["parents"] == [{"node": 0, "type": 1, "from_port": 1, "to_port": 0}]


def offered_by_ipc(cu):
    pointer = cu.new("cuMemAlloc_v2", 1 << 21)
    cu.cuIpcGetMemHandle(cuda.IpcHandle(), pointer)
    return pointer, lambda: cu.cuMemFree_v2(pointer)


def imported(cu):
    size, file = 1 << 21, c_int()
    properties = (c_int * 8)(1, 1, 1, 0)  # pinned, shareable as a file descriptor, on device 0
    own = cu.new("cuMemCreate", size, properties, 0)
    cu.cuMemExportToShareableHandle(byref(file), own, 1, 0)
    handle = cu.new("cuMemImportFromShareableHandle", c_void_p(file.value), 1)
    os.close(file.value)
    pointer = cu.new("cuMemAddressReserve", size, 0, 0, 0)
    cu.cuMemMap(pointer, size, 0, handle, 0)
    cu.cuMemSetAccess(pointer, size, (c_int * 3)(1, 0, 3), 1)
    cu.cuMemRelease(handle)
    cu.cuMemRelease(own)
    return pointer, lambda: cu.cuMemUnmap(pointer, size)


def on_a_peer(cu):
    if cu.new("cuDeviceGetCount") < 2:
        pytest.skip("needs two devices")
    cu.cuCtxSetCurrent(cu.new("cuDevicePrimaryCtxRetain", 1))
    pointer = cu.new("cuMemAlloc_v2", 4096)
    cu.cuCtxSetCurrent(cu.context)
    return pointer, lambda: cu.cuMemFree_v2(pointer)


@pytest.mark.parametrize("share", [offered_by_ipc, imported, on_a_peer])
def test_users_of_shared_memory_may_wait_until_it_is_gone(any_cu, last_recording, share):
    program = Program(any_cu)
    pointer, release = share(any_cu)
    with program.capturing():
        program.kernel(0)
        program.kernel(0, b_address=pointer + 64)
    for expected in ([False, True], [False, False]):
        any_cu.instantiate(program.graph)
        assert column(last_recording(), "may_wait", False) == expected
        if expected[1]:
            release()


def test_collectives_keep_their_order(cu, last_recording):
    program = Program(cu)
    program.function("ncclDevKernel_AllGather")
    with program.capturing():
        for _ in range(3):
            program.layers(1)
            program.wait(1, 0)
            program.kernel(1, name="ncclDevKernel_AllGather")
            program.kernel(0, name="ncclDevKernel_AllGather")
            program.wait(0, 1)
    program.check(cu.instantiate(program.graph))
    waiters = [node["id"] for node in last_recording()["after"]["nodes"] if node.get("may_wait")]
    assert len(waiters) == 6
    assert waiters == sorted(waiters)
