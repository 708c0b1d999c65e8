import ctypes
import random
from ctypes import byref, c_uint64

import pytest

from support import cuda
from support.program import Program, layered

UPLOAD, DEVICE_LAUNCH = 2, 4


def test_early_side_work_opens_a_lane_at_every_join(any_cu, watch):
    program = layered(any_cu, 43)
    executable, lanes = any_cu.counting_lanes(lambda: any_cu.instantiate(program.graph))
    assert lanes == watch.lanes(plain=130, preloaded=3)
    program.check(executable)


def test_late_side_work_needs_no_rewrite(cu, watch):
    program = layered(cu, 43, early=False)
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(program.graph))
    assert lanes == 3
    program.check(executable)
    watch.expect(rewritten=0)


@pytest.mark.parametrize("symbol", ["cuGraphInstantiate", "cuGraphInstantiate_v2"])
def test_the_old_ways_to_instantiate(any_cu, watch, symbol):
    program, log, error_node = layered(any_cu), ctypes.create_string_buffer(64), c_uint64()
    program.check(any_cu.new(symbol, program.graph, byref(error_node), log, len(log)))
    assert (error_node.value, log.value) == (0, b"")
    watch.expect(rewritten=1)


def test_instantiate_with_params_and_upload(any_cu, watch):
    program, stream = layered(any_cu), any_cu.stream()
    params = cuda.InstantiateParams(UPLOAD, stream, None, -1)
    executable = any_cu.new("cuGraphInstantiateWithParams", program.graph, params)
    any_cu.cuStreamSynchronize(stream)
    assert (params.result, params.error_node) == (0, None)
    program.check(executable)
    watch.expect(rewritten=1)


def test_the_programs_graph_is_untouched_and_can_be_instantiated_again(cu, watch):
    program = layered(cu)

    def structure():
        return [(node, cu.parents(node)) for node in cu.nodes(program.graph)]

    before = structure()
    first, second = cu.instantiate(program.graph), cu.instantiate(program.graph)
    assert structure() == before
    cu.cuGraphExecDestroy(first)
    cu.cuGraphDestroy(program.graph)
    program.check(second)
    watch.expect(rewritten=2)


def test_a_graph_built_without_capture(cu, watch):
    captured, graph = layered(cu), cu.new("cuGraphCreate", 0)
    built = {}
    for step in captured.steps:
        params = cuda.NodeParams(cuda.KERNEL, kernel=captured.kernel_params(step))
        parents = sorted((built[node] for node, _ in cu.parents(step.node)), key=list(built.values()).index)
        built[step.node] = cu.add_node(graph, params, parents)
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(graph))
    assert lanes == watch.lanes(plain=13, preloaded=3)
    captured.check(executable)


def test_a_clone_made_by_the_program(cu, watch):
    program = Program(cu)
    with program.capturing():
        program.layers(4, side_work=program.memcpy)  # these move only if the clone is known to be a capture
    clone = cu.new("cuGraphClone", program.graph)
    cu.cuGraphDestroy(program.graph)
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(clone))
    assert lanes == watch.lanes(plain=13, preloaded=3)
    program.check(executable)


def test_edits_made_after_the_capture(cu, watch):
    program = layered(cu)
    side = program.steps[1]
    side.salt = 777
    cu.cuGraphKernelNodeSetParams_v2(side.node, program.kernel_params(side))
    last = program.steps[-1]
    parents = [node for node, _ in cu.parents(last.node)]
    cu.cuGraphDestroyNode(last.node)
    last.salt = 888
    last.node = cu.add_node(
        program.graph, cuda.NodeParams(cuda.KERNEL, kernel=program.kernel_params(last)), parents
    )
    added = program.step("kernel", 0)
    cu.add_node(program.graph, cuda.NodeParams(cuda.KERNEL, kernel=program.kernel_params(added)), [last.node])
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(program.graph))
    assert lanes == watch.lanes(plain=13, preloaded=3)
    program.check(executable)


def test_a_cycle_is_refused(cu, watch):
    program = layered(cu)
    ends = (cuda.handles([step.node]) for step in (program.steps[-1], program.steps[0]))
    cu.cuGraphAddDependencies_v2(program.graph, *ends, None, 1)
    assert cu.status("cuGraphInstantiateWithFlags", byref(c_uint64()), program.graph, 0) == 1
    watch.expect(rewritten=0)


def test_null_arguments_are_refused(cu):
    assert cu.status("cuGraphInstantiateWithFlags", None, layered(cu).graph, 0) == 1
    assert cu.status("cuGraphInstantiateWithFlags", byref(c_uint64()), None, 0) == 1
    assert cu.status("cuGraphExecDestroy", None) == 1
    assert cu.status("cuGraphDestroy", None) == 1
    assert cu.status("cuGraphDestroyNode", None) == 1


def with_allocation_nodes(cu):
    program = Program(cu)
    with program.capturing():
        pointer = cu.new("cuMemAllocAsync", 256, program.streams[0])
        program.layers(2)
        cu.cuMemFreeAsync(pointer, program.streams[0])
    return program


def with_a_conditional_node(cu):
    program = layered(cu)
    handle = cu.new("cuGraphConditionalHandleCreate", program.graph, cu.context, 0, 1)
    params = cuda.NodeParams(
        cuda.CONDITIONAL, conditional=cuda.ConditionalParams(handle, 0, 1, None, cu.context)
    )
    cu.add_node(program.graph, params, [program.steps[-1].node])
    return program


def with_a_device_updatable_node(cu):
    program = layered(cu)
    cu.cuGraphKernelNodeSetAttribute(program.steps[0].node, cuda.DEVICE_UPDATABLE, (ctypes.c_int * 16)(1))
    return program


@pytest.mark.parametrize(
    "make", [with_allocation_nodes, with_a_conditional_node, with_a_device_updatable_node]
)
def test_graphs_that_cannot_be_cloned_are_linked(cu, watch, make):
    program = make(cu)
    assert cu.status("cuGraphClone", byref(c_uint64()), program.graph) == 801
    program.check(cu.instantiate(program.graph))
    watch.expect(rewritten=1)


def test_a_graph_for_device_launch_passes_through(cu, watch):
    program = layered(cu)
    program.check(cu.instantiate(program.graph, DEVICE_LAUNCH))
    watch.expect(passed_through=1)


def edges_of(cu, graph):
    return [(node, cu.parents(node)) for node in cu.nodes(graph)]


@pytest.mark.parametrize("seed", range(20))
def test_the_programs_graph_is_left_as_it_was(cu, seed):
    program = Program(cu)
    with program.capturing():
        program.at_random(random.Random(seed), 60, 6)
    before = edges_of(cu, program.graph)
    executable = cu.instantiate(program.graph)
    cu.cuGraphExecUpdate_v2(executable, program.graph, cuda.UpdateResult())
    assert edges_of(cu, program.graph) == before
    program.check(executable)


def test_a_graph_with_allocation_nodes_can_be_used_again(cu):
    first, second = with_allocation_nodes(cu), with_allocation_nodes(cu)
    cu.cuGraphExecDestroy(cu.instantiate(first.graph))
    executable = cu.instantiate(first.graph)
    first.check(executable)
    cu.cuGraphExecUpdate_v2(executable, second.graph, cuda.UpdateResult())
    second.check(executable)


def test_a_graph_with_allocation_nodes_can_grow_after_its_instantiation(cu):
    first, second = with_allocation_nodes(cu), with_allocation_nodes(cu)
    cu.cuGraphExecDestroy(cu.instantiate(first.graph))
    for program in (first, second):
        cu.new("cuGraphAddEmptyNode", program.graph, cuda.handles(cu.nodes(program.graph)[-1:]), 1)
    executable = cu.instantiate(first.graph)
    cu.cuGraphExecUpdate_v2(executable, second.graph, cuda.UpdateResult())
    second.check(executable)


def test_a_graph_with_allocation_nodes_takes_any_edge_that_the_program_has_not_added(cu):
    program = with_allocation_nodes(cu)
    nodes = cu.nodes(program.graph)
    own = {(parent, node) for node in nodes for parent, _ in cu.parents(node)}
    cu.cuGraphExecDestroy(cu.instantiate(program.graph))
    edges = [(a, b) for i, a in enumerate(nodes) for b in nodes[i + 1 : i + 7] if (a, b) not in own]
    for a, b in edges:
        arguments = program.graph, cuda.handles([a]), cuda.handles([b]), None, 1
        assert [cu.status("cuGraphAddDependencies_v2", *arguments) == 0 for _ in range(2)] == [True, False]
    program.check(cu.instantiate(program.graph))


def test_a_graph_with_allocation_nodes_fits_one_executable_after_another_refused_it(cu):
    def record(memsets):
        program = Program(cu)
        with program.capturing():
            pointer = cu.new("cuMemAllocAsync", 256, program.streams[0])
            program.layers(3, side_work=program.memset if memsets else None)
            cu.cuMemFreeAsync(pointer, program.streams[0])
        return program

    cache = [cu.instantiate(record(memsets).graph) for memsets in (False, True)]
    for memsets in (False, True):
        program, info = record(memsets), cuda.UpdateResult()
        assert cu.status("cuGraphExecUpdate_v2", cache[not memsets], program.graph, info) != 0
        assert info.error_node in cu.nodes(program.graph)
        cu.cuGraphExecUpdate_v2(cache[memsets], program.graph, info)
        program.check(cache[memsets])


def test_a_graph_can_be_recaptured_after_its_instantiation():
    cu = cuda.Cuda()
    if not hasattr(cu.library, "cuStreamBeginRecaptureToGraph"):
        pytest.skip("needs a driver for CUDA 13.3")
    first = layered(cu)
    executable = cu.instantiate(first.graph)
    second = Program(cu, salt=100)
    cu.cuStreamBeginRecaptureToGraph(second.streams[0], cuda.GLOBAL, first.graph, None, None)
    second.layers(4)
    cu.get("cuStreamEndCapture", second.streams[0])
    cu.cuGraphExecUpdate_v2(executable, first.graph, cuda.UpdateResult())
    second.check(executable)
    second.check(cu.instantiate(first.graph))
