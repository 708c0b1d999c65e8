"""The Python interface on graphs that a program holds."""

import warnings

import inlane
from support import cuda
from support.lab import Lab, main
from support.program import layered


def in_place(passes):
    cu = cuda.Cuda("cuda13")
    program = layered(cu)
    before = inlane.read(program.graph)
    result = inlane.optimize(program.graph, passes)
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(program.graph))
    side_step = program.steps[1]
    cu.cuGraphNodeSetEnabled(executable, result.replaced.get(side_step.node, side_step.node), 0)
    side_step.enabled = False
    program.check(executable)
    inlane.assert_graph(program.graph, max_lanes=3)
    again = inlane.optimize(program.graph, passes)
    found = inlane.diff(before, again.graph)
    return [
        before.lanes,
        result.graph.lanes,
        lanes,
        bool(result.replaced),
        len(again.replaced),
        found.added + found.removed + found.changed,
    ]


def labels():
    lab = Lab()
    out = lab.buffer()
    with warnings.catch_warnings(record=True) as caught, inlane.graph_label("decode"), lab.capturing():
        with inlane.label("layer 3"):
            lab.launch("norm", lab.main, out)
            with inlane.label("mlp"):
                lab.cu.cuMemsetD32Async(out, 0, 1, lab.main)
        lab.launch("head", lab.main, out)
    lab.replay()
    graph = inlane.read(lab.graph)
    return [graph.label, *(node.label for node in graph.nodes)], [str(one.message) for one in caught]


main(globals())
