"""Whole updates. The driver refuses one that changes certain properties, so a rewrite must keep them."""

import time
from ctypes import byref, c_int, c_uint64
from itertools import permutations

import pytest

from support import cuda
from support.program import Program, layered

UPDATE_FAILURE = 910
USE_NODE_PRIORITY = 8


def update(cu, executable, graph):
    return cu.status("cuGraphExecUpdate_v2", executable, graph, cuda.UpdateResult())


@pytest.mark.parametrize("early", [True, False])
def test_update_from_a_graph_that_was_never_instantiated(any_cu, watch, early):
    first = layered(any_cu)
    executable = any_cu.instantiate(first.graph)
    any_cu.cuGraphDestroy(first.graph)
    second = layered(any_cu, early=early, salt=1000)
    assert update(any_cu, executable, second.graph) == 0
    second.check(executable)
    watch.expect(rewritten=1)


def test_the_old_form_from_the_edited_original_and_from_a_new_graph(any_cu, watch):
    program = layered(any_cu)
    executable = any_cu.instantiate(program.graph)
    side = program.steps[1]
    side.salt = 4242
    any_cu.cuGraphKernelNodeSetParams_v2(side.node, program.kernel_params(side))
    any_cu.cuGraphExecUpdate(executable, program.graph, byref(c_uint64()), byref(c_int()))
    program.check(executable)
    any_cu.cuGraphDestroy(program.graph)
    second = layered(any_cu, salt=1000)
    any_cu.cuGraphExecUpdate(executable, second.graph, byref(c_uint64()), byref(c_int()))
    second.check(executable)
    watch.expect(rewritten=1)


@pytest.mark.parametrize("old_form", [False, True])
def test_a_refused_update_names_the_programs_node_and_changes_nothing(cu, watch, old_form):
    first, second = layered(cu), Program(cu)
    executable = cu.instantiate(first.graph)
    kinds = iter([second.memset] + [second.kernel] * 11)
    with second.capturing():
        second.layers(4, side_work=lambda stream: next(kinds)(stream))
    result = cuda.UpdateResult()
    symbol, *outputs = (
        ["cuGraphExecUpdate", byref(result, 8), byref(result)]
        if old_form
        else ["cuGraphExecUpdate_v2", result]
    )
    assert cu.status(symbol, executable, second.graph, *outputs) == UPDATE_FAILURE
    assert (result.result, result.error_node) == (3, second.steps[1].node)
    assert update(cu, executable, layered(cu, 5).graph) == UPDATE_FAILURE
    first.check(executable)
    watch.expect(rewritten=1)


def test_update_of_a_graph_with_several_sinks(cu, watch):
    def capture(salt):
        program = Program(cu, salt)
        with program.capturing():
            program.layers(3)
            for stream, work in [(1, program.memset), (2, program.kernel)]:
                program.wait(stream, 0)
                work(stream)
            program.memcpy(0)
            program.wait(0, 1)
            program.wait(0, 2)
        return program

    executable, second = cu.instantiate(capture(0).graph), capture(1000)
    assert update(cu, executable, second.graph) == 0
    second.check(executable)
    watch.expect(rewritten=1)


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_sinks_pair_in_the_order_of_their_joins_however_they_were_created(cu, watch, order):
    """The branches look alike, but the rewrite links only some of them to the earlier side work."""

    def capture(streams, salt):
        program = Program(cu, salt)
        with program.capturing():
            program.layers(2)
            for stream in streams:
                program.wait(10 + stream, 0)
                (program.memset if stream == 2 else program.kernel)(10 + stream)
                program.kernel(10 + stream)
            for stream in sorted(streams):
                program.wait(0, 10 + stream)
        return program

    executable, second = cu.instantiate(capture([1, 2, 3], 0).graph), capture(order, 1000)
    assert update(cu, executable, second.graph) == 0
    second.check(executable)
    watch.expect(rewritten=1)


@pytest.mark.parametrize(
    "attributes", [{cuda.COOPERATIVE: 1}, {cuda.PRIORITY: -1}], ids=["cooperative", "priority"]
)
def test_attributes_are_kept(cu, watch, attributes):
    program = Program(cu)
    with program.capturing():
        program.layers(4, side_work=lambda stream: program.kernel(stream, attributes))
    executable = cu.instantiate(program.graph, USE_NODE_PRIORITY)
    assert update(cu, executable, layered(cu).graph) == UPDATE_FAILURE
    assert update(cu, executable, program.graph) == 0
    program.check(executable)
    watch.expect(rewritten=1)


def test_programmatic_edges_are_kept(cu, watch):
    program = Program(cu)

    def side_work(stream):
        program.kernel(stream)
        program.kernel(stream, {cuda.PROGRAMMATIC: 1})

    plain = Program(cu)
    with program.capturing():
        program.layers(4, side_work=side_work)
    with plain.capturing():
        plain.layers(4, side_work=lambda stream: [plain.kernel(stream) for _ in range(2)])
    assert [data != 0 for _, data in cu.parents(program.steps[2].node)] == [True]
    executable = cu.instantiate(program.graph)
    assert update(cu, executable, plain.graph) == UPDATE_FAILURE
    assert update(cu, executable, program.graph) == 0
    watch.expect(rewritten=1)


def test_contexts_are_kept(cu, watch):
    other = cu.new("cuCtxCreate_v2", 0, 0)
    program = layered(cu)
    cu.new("cuCtxPopCurrent_v2")
    executable = cu.instantiate(program.graph)
    assert cu.new("cuCtxGetCurrent") == cu.context
    assert update(cu, executable, layered(cu).graph) == UPDATE_FAILURE
    assert update(cu, executable, program.graph) == 0
    cu.cuCtxSetCurrent(other)
    program.check(executable)
    watch.expect(rewritten=1)


class UserObject:
    def __init__(self, cu, graph):
        self._destroyed = False
        self._callback = cuda.HostFunction(lambda _: setattr(self, "_destroyed", True))
        cu.cuGraphRetainUserObject(graph, cu.new("cuUserObjectCreate", 1, self._callback, 1, 1), 1, 1)

    def is_destroyed(self, patience):
        """The driver runs destructors on a thread of its own."""
        deadline = time.monotonic() + patience
        while not self._destroyed and time.monotonic() < deadline:
            time.sleep(0.005)
        return self._destroyed


@pytest.mark.parametrize("ending", ["graph first", "executable first", "update"])
def test_a_user_object_lives_exactly_as_long_as_without_inlane(cu, watch, ending):
    program, other = layered(cu), layered(cu)
    user_object = UserObject(cu, program.graph)
    executable = cu.instantiate(program.graph)
    destroy_graph = (cu.cuGraphDestroy, program.graph)
    destroy_executable = (cu.cuGraphExecDestroy, executable)
    for action, *arguments in {
        "graph first": [destroy_graph, destroy_executable],
        "executable first": [destroy_executable, destroy_graph],
        "update": [destroy_graph, (cu.cuGraphExecUpdate_v2, executable, other.graph, cuda.UpdateResult())],
    }[ending]:
        assert not user_object.is_destroyed(patience=0.05)
        action(*arguments)
    assert user_object.is_destroyed(patience=10)
    watch.expect(rewritten=1)
