"""Memset nodes of every shape, whose results are worked out in Python too."""

import ctypes
from ctypes import byref, c_int, c_uint64
from itertools import product

from support import cuda
from support.lab import main
from support.program import Program

SIZE = 1 << 21
BACKGROUND = 0xEE


class Canvas:
    """Memory, and a chain of memset nodes that paint on it."""

    def __init__(self):
        self.cu = cuda.Cuda("cuda13")
        self.memory = self.cu.new("cuMemAlloc_v2", SIZE)
        self.stream = self.cu.stream()

    def params(self, offset, size, width, height=1, pitch=0, value=0x12345678):
        return cuda.MemsetParams(self.memory + offset, pitch, value % 256**size, size, width, height)

    def chain(self, sets):
        graph, nodes = self.cu.new("cuGraphCreate", 0), []
        for params in sets:
            parents = cuda.handles(nodes[-1:]), len(nodes[-1:])
            nodes.append(self.cu.new("cuGraphAddMemsetNode", graph, *parents, params, self.cu.context))
        return graph, nodes

    def check(self, executable, sets):
        expected = bytearray([BACKGROUND]) * SIZE
        for params in sets:
            row = params.value.to_bytes(4, "little")[: params.element_size] * params.width
            for y in range(params.height):
                start = params.dst - self.memory + y * params.pitch
                expected[start : start + len(row)] = row
        self.cu.cuMemsetD8Async(self.memory, BACKGROUND, SIZE, self.stream)
        self.cu.cuGraphLaunch(executable, self.stream)
        self.cu.cuStreamSynchronize(self.stream)
        found = ctypes.create_string_buffer(SIZE)
        self.cu.cuMemcpyDtoH_v2(found, self.memory, SIZE)
        assert found.raw == expected, next(i for i in range(SIZE) if found.raw[i] != expected[i])


def shapes():
    canvas, sets, start = Canvas(), [], 0
    for size, skew, width, (height, gap) in product(
        [1, 2, 4], [0, 1, 3, 7, 15], [1, 3, 16, 33, 341], [(1, 0), (3, 0), (3, 1), (2, 29)]
    ):
        pitch = (width + gap) * size
        sets.append(
            canvas.params(start + skew * size, size, width, height, pitch, 0x01020304 * (len(sets) % 60))
        )
        start += (height * pitch + 511) // 256 * 256
    sets += [canvas.params(start + 1, 1, 4096), canvas.params(start + 8192, 1, 1, 4096, 2)]
    canvas.check(canvas.cu.instantiate(canvas.chain(sets)[0]), sets)
    return len(sets)


def node_updates():
    """Returns the status of each."""
    canvas, statuses = Canvas(), []
    cu, make = canvas.cu, canvas.params
    sets = [make(0, 4, 8), make(256, 2, 5, 4, 64), make(1024, 1, 9)]
    graph, nodes = canvas.chain(sets)
    executable = cu.instantiate(graph)
    changes = [
        (0, make(4099, 1, 1_500_001, value=7)),
        (1, make(514, 2, 5, 4, 64, value=9)),
        (0, make(0, 4, 8, 2, 64)),
        (1, make(256, 2, 5)),
        (1, make(256, 2, 6, 4, 64)),
        (1, make(256, 2, 5, 4, 128)),
        (0, make(1, 4, 8)),
        (0, make(0, 4, 0)),
        (0, make(SIZE - 4, 4, 8)),
        (0, make(2, 2, 3, value=0xABCD)),
    ]
    for number, (index, params) in enumerate(changes):
        if number % 2:
            status = cu.status("cuGraphExecMemsetNodeSetParams", executable, nodes[index], params, cu.context)
        else:
            any_kind = cuda.NodeParams(cuda.MEMSET, memset=cuda.MemsetParamsInContext(params, cu.context))
            status = cu.status("cuGraphExecNodeSetParams", executable, nodes[index], any_kind)
        statuses.append(status)
        sets[index] = sets[index] if status else params
        canvas.check(executable, sets)
    program = Program(cu)
    kernel = program.kernel_params(program.step("kernel", 0))
    statuses.append(cu.status("cuGraphExecKernelNodeSetParams_v2", executable, nodes[0], kernel))
    cu.cuGraphNodeSetEnabled(executable, nodes[2], 0)
    assert cu.get("cuGraphNodeGetEnabled", executable, nodes[2]) == 0
    canvas.check(executable, sets[:2])
    return statuses


def whole_updates():
    canvas, statuses = Canvas(), []
    cu, make = canvas.cu, canvas.params
    present = [make(0, 4, 8), make(256, 2, 5, 4, 64)]
    executable = cu.instantiate(canvas.chain(present)[0])
    for old_form, sets in [
        (False, [make(4096, 2, 70_001, value=3), make(258, 2, 5, 4, 64, value=4)]),
        (True, [make(1, 1, 2, value=5), make(256, 2, 5, 4, 64, value=6)]),
        (False, [make(0, 4, 8), make(256, 2, 5, 3, 64)]),
        (False, [make(0, 4, 8)]),
    ]:
        graph, _ = canvas.chain(sets)
        if old_form:
            statuses.append(
                cu.status("cuGraphExecUpdate", executable, graph, byref(c_uint64()), byref(c_int()))
            )
        else:
            statuses.append(cu.status("cuGraphExecUpdate_v2", executable, graph, cuda.UpdateResult()))
        present = present if statuses[-1] else sets
        canvas.check(executable, present)
    return statuses


def in_a_child_graph():
    canvas = Canvas()
    cu, make = canvas.cu, canvas.params
    graph = cu.new("cuGraphCreate", 0)
    node = cu.new(
        "cuGraphAddChildGraphNode", graph, None, 0, canvas.chain([make(0, 4, 8), make(64, 1, 3)])[0]
    )
    executable = cu.instantiate(graph)
    canvas.check(executable, [make(0, 4, 8), make(64, 1, 3)])
    sets = [make(128, 2, 8), make(513, 1, 3)]
    cu.cuGraphExecChildGraphNodeSetParams(executable, node, canvas.chain(sets)[0])
    canvas.check(executable, sets)
    return []


def of_all_sorts():
    """Two small ones of the device's memory, a large one, one of the host's, and one with a wide value."""
    canvas = Canvas()
    pinned = canvas.cu.new("cuMemHostAlloc", 64, 0)
    sets = [canvas.params(0, 4, 8), canvas.params(64, 4, 8), canvas.params(4096, 1, 4097)]
    others = [
        cuda.MemsetParams(pinned, 0, 5, 4, 1, 1),
        cuda.MemsetParams(canvas.cu.new("cuMemAlloc_v2", 8), 0, 256, 1, 8, 1),
    ]
    canvas.check(canvas.cu.instantiate(canvas.chain([*sets, *others])[0]), sets)
    return ctypes.c_uint32.from_address(pinned).value


main({case.__name__: case for case in (shapes, node_updates, whole_updates, in_a_child_graph, of_all_sorts)})
