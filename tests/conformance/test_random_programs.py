"""Random multi-stream programs with edits and updates. INLANE_TEST_SEEDS sets how many."""

import os
import random
from ctypes import byref, c_int, c_uint64

import inlane
from support import cuda
from support.program import Program

SEEDS = int(os.environ.get("INLANE_TEST_SEEDS", "150"))


def random_program(cu, seed, salt, memory):
    """The same seed gives the same shape. Half then have sinks destroyed, which disturbs their order."""
    generator, program = random.Random(seed), Program(cu, salt, memory)
    with program.capturing():
        program.at_random(generator, generator.randint(5, 80), generator.randint(2, 8))
    for _ in range(generator.choice([0, 0, 1, 3])):
        live = [step for step in program.steps if step.enabled]
        parents = {node for step in live for node, _ in cu.parents(step.node)}
        sink = generator.choice([step for step in live if step.node not in parents])
        cu.cuGraphDestroyNode(sink.node)
        sink.enabled = False
    return program


def test_random_programs_compute_what_they_should(cu):
    start = inlane.totals().rewritten if inlane.is_preloaded() else None
    memories = [Program(cu).memory for _ in range(2)]
    for seed in range(SEEDS):
        first, second = (random_program(cu, seed, 5000 * i, memory) for i, memory in enumerate(memories))
        executable = cu.instantiate(first.graph)
        first.check(executable)
        # An update that paired nodes wrongly could still compute the new graph, but would skip wrong nodes.
        # Only kernels are disabled, since driver 580 can lose the ordering through a disabled memset.
        generator = random.Random(seed)
        for old, new in zip(first.steps, second.steps, strict=True):
            if old.kind == "kernel" and old.enabled and generator.random() < 0.3:
                cu.cuGraphNodeSetEnabled(executable, old.node, 0)
                new.enabled = False
        if seed % 4 == 0:
            cu.cuGraphExecUpdate(executable, second.graph, byref(c_uint64()), byref(c_int()))
        else:
            cu.cuGraphExecUpdate_v2(executable, second.graph, cuda.UpdateResult())
        second.check(executable)
        cu.cuGraphExecDestroy(executable)
        for program in (first, second):
            cu.cuGraphDestroy(program.graph)
            for stream in program.streams.values():
                cu.cuStreamDestroy_v2(stream)
    assert start is None or inlane.totals().rewritten - start > SEEDS // 4
