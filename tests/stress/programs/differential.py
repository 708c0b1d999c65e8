"""differential.py FIRST COUNT: runs random programs, and prints each one's status codes and results.

The output must not depend on inlane. Each program captures a graph, and then edits, clones, updates and
launches it at random, with calls that the driver refuses among them. Three in four programs have kernels of
real sizes, from one block to twelve waves, and their edits and updates change those sizes too.
"""

import random
import sys
import zlib
from array import array
from ctypes import byref, c_int, c_uint64
from dataclasses import replace
from itertools import count

from support import cuda
from support.scripts import Scripted, random_script, random_size, shuffled, with_sizes

KINDS = ["kernel"] * 8 + ["memset", "memcpy"]
REGION = 64  # Each capture has words of its own, so that an edit after an update cannot race.


class Trial:
    def __init__(self, program, seed):
        self.program, self.cu, self.random = program, program.cu, random.Random(seed)
        self.log, self.graphs, self.executables = [], [], []
        has_sizes = self.random.random() < 0.75
        self.sizes = (random_size(self.random) if has_sizes else None for _ in count())
        self.script = self.new_script(self.random.randint(6, 50))
        self.graph, self.steps = self.capture(self.script)
        self.instantiate(self.graph)

    def new_script(self, size):
        return random_script(self.random, size, self.random.randint(2, 8), KINDS, self.random.random() < 0.5)

    def capture(self, script):
        script = with_sizes(script, self.sizes)
        graph, steps = self.program.capture(script, self.salt(), REGION * len(self.graphs))
        self.graphs.append(graph)
        return graph, steps

    def salt(self):
        return self.random.randrange(2**31)

    def call(self, symbol, *arguments):
        self.log.append(self.cu.status(symbol, *arguments))

    def instantiate(self, graph):
        self.executables.append(self.cu.instantiate(graph))

    def launch(self):
        self.log.append(zlib.crc32(array("I", self.program.run(self.executables[-1]))))

    def pick(self, *kinds):
        """A step with a new salt and size. It is of another kind if there is none of these."""
        steps = [step for step in self.steps if step.kind in kinds] or self.steps
        return replace(self.random.choice(steps), salt=self.salt(), size=next(self.sizes))

    def update(self, graph):
        if self.random.random() < 0.2:
            self.call("cuGraphExecUpdate", self.executables[-1], graph, byref(c_uint64()), byref(c_int()))
        else:
            self.call("cuGraphExecUpdate_v2", self.executables[-1], graph, cuda.UpdateResult())

    def update_from_a_new_capture(self):
        self.update(self.capture(self.script)[0])

    def update_from_another_order(self):
        graph, _ = self.capture(shuffled(self.random, self.script))
        self.call("cuGraphExecUpdate_v2", self.executables[-1], graph, cuda.UpdateResult())

    def update_from_another_graph(self):
        self.update(self.capture(self.new_script(len(self.steps) + 4))[0])

    def update_from_an_edited_clone(self):
        clone = self.cu.new("cuGraphClone", self.graph)
        self.graphs.append(clone)
        if (step := self.pick("kernel")).kind == "kernel":
            node = self.cu.new("cuGraphNodeFindInClone", step.node, clone)
            self.call("cuGraphKernelNodeSetParams_v2", node, self.program.kernel_params(step))
        self.update(clone)

    def set_kernel(self):
        step = self.pick("kernel", "memset")
        params = self.program.kernel_params(step)
        self.call("cuGraphExecKernelNodeSetParams_v2", self.executables[-1], step.node, params)

    def set_memset(self):
        step = self.pick("memset")
        params = self.program.memset_params(step)
        params.element_size = self.random.choice([1, 2, 3, 4])
        self.call("cuGraphExecMemsetNodeSetParams", self.executables[-1], step.node, params, self.cu.context)

    def switch_node(self):
        """Never a memset: driver 580 can lose the ordering through a disabled one."""
        if (step := self.pick("kernel", "memcpy")).kind != "memset":
            self.call(
                "cuGraphNodeSetEnabled", self.executables[-1], step.node, int(self.random.random() < 0.2)
            )

    def instantiate_a_clone(self):
        clone = self.cu.new("cuGraphClone", self.graph)
        self.graphs.append(clone)
        self.steps = [
            replace(s, node=self.cu.new("cuGraphNodeFindInClone", s.node, clone)) for s in self.steps
        ]
        self.graph = clone
        self.instantiate(clone)

    def destroy_a_sink(self):
        parents = {node for step in self.steps for node, _ in self.cu.parents(step.node)}
        sink = self.random.choice([step for step in self.steps if step.node not in parents])
        if len(self.steps) > 2:
            self.steps.remove(sink)
            self.call("cuGraphDestroyNode", sink.node)
            self.instantiate(self.graph)

    ACTIONS = (
        update_from_a_new_capture,
        update_from_another_order,
        update_from_another_graph,
        update_from_an_edited_clone,
        set_kernel,
        set_memset,
        switch_node,
        switch_node,
        instantiate_a_clone,
        destroy_a_sink,
        launch,
    )

    def run(self):
        for action in self.random.choices(self.ACTIONS, k=5):
            self.log.append(action.__name__)
            action(self)
        for graph in self.graphs:
            self.call("cuGraphDestroy", graph)
        self.launch()
        for executable in self.executables:
            self.call("cuGraphExecDestroy", executable)
        return self.log


if __name__ == "__main__":
    first, programs = map(int, sys.argv[1:])
    program = Scripted(cuda.Cuda("cuda13"))
    for seed in range(first, first + programs):
        print(seed, *Trial(program, seed).run())
