"""Every call that names a node of an executable, by the program's own handle."""

from ctypes import byref, c_uint64, pointer

import pytest

from support import cuda
from support.program import Program, layered

INVALID_VALUE = 1


def with_side_work(cu, make_side_work):
    program = Program(cu)
    with program.capturing():
        program.layers(4, side_work=make_side_work(program))
    return program


@pytest.mark.parametrize("index", [0, 1], ids=["main node", "side node"])
@pytest.mark.parametrize(
    "symbol",
    ["cuGraphExecKernelNodeSetParams", "cuGraphExecKernelNodeSetParams_v2", "cuGraphExecNodeSetParams"],
)
def test_kernel_params(any_cu, watch, symbol, index):
    program = layered(any_cu)
    executable, step = any_cu.instantiate(program.graph), program.steps[index]
    step.salt = 999
    params = program.kernel_params(step)
    generic = cuda.NodeParams(cuda.KERNEL, kernel=params)
    getattr(any_cu, symbol)(executable, step.node, params if "Kernel" in symbol else generic)
    program.check(executable)
    watch.expect(rewritten=1)


def test_memset_params(any_cu, watch):
    program = with_side_work(
        any_cu, lambda program: lambda stream: (program.kernel(stream), program.memset(stream))
    )
    executable, step = any_cu.instantiate(program.graph), program.steps[2]
    step.salt = 999
    any_cu.cuGraphExecMemsetNodeSetParams(executable, step.node, program.memset_params(step), any_cu.context)
    program.check(executable)
    watch.expect(rewritten=1)


def test_memcpy_params(any_cu, watch):
    program = with_side_work(any_cu, lambda program: program.memcpy)
    executable, step = any_cu.instantiate(program.graph), program.steps[1]
    step.a = program.steps[0].out
    any_cu.cuGraphExecMemcpyNodeSetParams(executable, step.node, program.memcpy_params(step), any_cu.context)
    program.check(executable)
    watch.expect(rewritten=1)


def test_enabling_and_disabling(any_cu, watch):
    program = layered(any_cu)
    executable, step = any_cu.instantiate(program.graph), program.steps[1]
    for step.enabled in (False, True):
        any_cu.cuGraphNodeSetEnabled(executable, step.node, step.enabled)
        assert any_cu.get("cuGraphNodeGetEnabled", executable, step.node) == step.enabled
        program.check(executable)
    watch.expect(rewritten=1)


def test_host_params(any_cu, watch):
    calls, program = [], Program(any_cu)
    callback = cuda.HostFunction(calls.append)
    with program.capturing():
        program.layers(2)
        any_cu.cuLaunchHostFunc(program.streams[0], callback, 1)
    executable = any_cu.instantiate(program.graph)
    any_cu.cuGraphExecHostNodeSetParams(
        executable, any_cu.nodes(program.graph)[-1], cuda.HostParams(callback, 2)
    )
    program.check(executable)
    assert calls == [2]
    watch.expect(rewritten=1)


@pytest.mark.parametrize("kind", ["Record", "Wait"])
def test_event_nodes(any_cu, watch, kind):
    old, new = (any_cu.new("cuEventCreate", 2) for _ in range(2))
    nodes, program = [], Program(any_cu)

    def side_work(stream):
        program.kernel(stream)
        handle = program.streams[stream]
        if kind == "Record":
            any_cu.cuEventRecordWithFlags(old, handle, 1)
        else:
            any_cu.cuStreamWaitEvent(handle, old, 1)
        nodes.extend(any_cu.frontier(handle))

    with program.capturing():
        program.layers(4, side_work=side_work)
    executable = any_cu.instantiate(program.graph)
    getattr(any_cu, f"cuGraphExecEvent{kind}NodeSetEvent")(executable, nodes[0], new)
    program.check(executable)
    watch.expect(rewritten=1)


def test_batch_mem_op_params(any_cu, watch):
    program = layered(any_cu)
    spare = any_cu.new("cuMemAlloc_v2", 8)

    def write(value):
        return cuda.BatchParams(any_cu.context, 1, pointer(cuda.WriteValue(2, spare, value)))

    params = cuda.NodeParams(cuda.BATCH_MEM_OP, batch=write(1))
    node = any_cu.add_node(program.graph, params, [program.steps[-1].node])
    executable = any_cu.instantiate(program.graph)
    any_cu.cuGraphExecBatchMemOpNodeSetParams(executable, node, write(2))
    program.check(executable)
    watch.expect(rewritten=1)


@pytest.mark.parametrize(("kind", "name"), [(cuda.SEMAPHORE_SIGNAL, "Signal"), (cuda.SEMAPHORE_WAIT, "Wait")])
def test_semaphore_params(any_cu, watch, kind, name):
    if not any_cu.is_standin:
        pytest.skip("a real external semaphore needs a graphics API")
    program = layered(any_cu)
    node = any_cu.add_node(program.graph, cuda.NodeParams(kind), [program.steps[-1].node])
    executable = any_cu.instantiate(program.graph)
    getattr(any_cu, f"cuGraphExecExternalSemaphores{name}NodeSetParams")(executable, node, cuda.NodeParams())
    watch.expect(rewritten=1)


def test_nodes_that_the_executable_never_had_are_refused(cu, watch):
    program, other = layered(cu), layered(cu)
    executable = cu.instantiate(program.graph)
    cu.cuGraphExecUpdate_v2(executable, other.graph, cuda.UpdateResult())
    clone = cu.new("cuGraphClone", program.graph)
    # The new node is likely to get the destroyed one's handle.
    victim = program.steps[1]
    cu.cuGraphDestroyNode(victim.node)
    late = cu.add_node(program.graph, cuda.NodeParams(cuda.KERNEL, kernel=program.kernel_params(victim)))
    for node in (other.steps[1].node, cu.nodes(clone)[1], late, None):
        assert cu.status("cuGraphNodeSetEnabled", executable, node, 0) == INVALID_VALUE
    cu.cuGraphNodeSetEnabled(executable, program.steps[2].node, 0)
    other.steps[2].enabled = False
    other.check(executable)
    watch.expect(rewritten=1)


def test_reused_handles_carry_nothing_over(cu, watch):
    for count, early in [(4, True), (4, False), (2, True), (3, False)] * 3:
        program = layered(cu, count, early)
        executable = cu.instantiate(program.graph)
        cu.cuGraphNodeSetEnabled(executable, program.steps[1].node, 0)
        program.steps[1].enabled = False
        program.check(executable)
        cu.cuGraphExecDestroy(executable)
        cu.cuGraphDestroy(program.graph)
    watch.expect(rewritten=6)


def test_handles_that_outlive_their_context(cu, watch):
    context = cu.new("cuCtxCreate_v2", 0, 0)
    old = layered(cu)
    cu.instantiate(old.graph)
    cu.cuCtxDestroy_v2(context)
    cu.cuCtxSetCurrent(cu.context)
    program = layered(cu)
    executable = cu.instantiate(program.graph)
    cu.cuGraphDestroy(old.graph)
    cu.cuGraphNodeSetEnabled(executable, program.steps[1].node, 1)
    program.check(executable)
    watch.expect(rewritten=2)


def nest(cu, graph, depth=1):
    """Returns the outermost graph, the node that holds the copy of `graph`, and that copy."""
    for _ in range(depth):
        outer = cu.new("cuGraphCreate", 0)
        cu.add_node(outer, cuda.NodeParams(cuda.CHILD, graph=graph))
        graph = outer
    body = graph
    for _ in range(depth):
        [node] = cu.nodes(body)
        body = cu.get("cuGraphChildGraphNodeGetGraph", node)
    return graph, node, body


@pytest.mark.parametrize("depth", [1, 2])
def test_nodes_inside_child_graphs(cu, watch, depth):
    program = layered(cu)
    outer, _, body = nest(cu, program.graph, depth)
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(outer))
    assert lanes == watch.lanes(plain=13, preloaded=3)
    cu.cuGraphNodeSetEnabled(executable, cu.nodes(body)[1], 0)
    program.steps[1].enabled = False
    program.check(executable)

    second = layered(cu, salt=1000)
    cu.cuGraphExecUpdate_v2(executable, nest(cu, second.graph, depth)[0], cuda.UpdateResult())
    second.steps[1].enabled = False
    second.check(executable)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("symbol", ["cuGraphExecChildGraphNodeSetParams", "cuGraphExecNodeSetParams"])
def test_replacing_a_child_graph(any_cu, watch, symbol, depth):
    outer, node, _ = nest(any_cu, layered(any_cu).graph, depth)
    executable = any_cu.instantiate(outer)

    def replace(graph):
        argument = graph if "Child" in symbol else cuda.NodeParams(cuda.CHILD, graph=graph)
        return any_cu.status(symbol, executable, node, argument)

    second = layered(any_cu, salt=1000)
    assert replace(second.graph) == 0
    assert replace(layered(any_cu, 5).graph) == 910
    assert replace(layered(any_cu, early=False).graph) == 910
    second.check(executable)
    watch.expect(rewritten=1)


def test_a_child_graph_cannot_be_destroyed_by_itself(cu):
    _, _, body = nest(cu, layered(cu, early=False).graph)
    assert cu.status("cuGraphDestroy", body) == INVALID_VALUE
    assert cu.status("cuGraphInstantiateWithFlags", byref(c_uint64()), body, 0) == 801
