"""Runs one program again and again, failing the next of inlane's own driver calls each time.

Prints how often each function failed. The failures come from libinlane_failing.so if that is the preload, and
else from the stand-in driver, which spares the function that the program is calling.
"""

import json
import random
from collections import Counter
from ctypes import CDLL, byref, c_char_p, c_int, c_uint64
from itertools import count

from support import cuda
from support.scripts import Scripted, random_script

SCRIPT = random_script(random.Random(8), 14, 4, ["kernel"] * 4 + ["memset", "memcpy"])


class Announcing(cuda.Cuda):
    def status(self, symbol, *arguments):
        self.library.standin_program_calls(symbol.encode())
        return super().status(symbol, *arguments)


def scenario(program):
    cu = program.cu
    first, steps = program.capture(SCRIPT)
    edges = [cu.parents(node) for node in cu.nodes(first)]
    executable = cu.instantiate(first)
    assert [cu.parents(node) for node in cu.nodes(first)] == edges
    program.check(executable)
    kernel, memset = (next(step for step in steps if step.kind == kind) for kind in ("kernel", "memset"))
    kernel.salt = memset.salt = 77
    cu.cuGraphExecKernelNodeSetParams_v2(executable, kernel.node, program.kernel_params(kernel))
    cu.cuGraphExecMemsetNodeSetParams(executable, memset.node, program.memset_params(memset), cu.context)
    program.check(executable)
    clone = cu.new("cuGraphClone", first)
    cu.cuGraphExecUpdate(executable, clone, byref(c_uint64()), byref(c_int()))
    second, _ = program.capture(SCRIPT, salt=500)
    cu.cuGraphExecUpdate_v2(executable, second, cuda.UpdateResult())
    for graph in (first, clone, second):
        cu.cuGraphDestroy(graph)
    program.check(executable)
    cu.cuGraphExecDestroy(executable)
    assert cu.new("cuCtxGetCurrent") == cu.context


def main():
    fail = getattr(CDLL(None), "fail_own_call", None)
    cu = cuda.Cuda() if fail else Announcing()
    fail = fail or cu.library.standin_fail_other_call
    fail.restype = c_char_p
    live_graphs = cu.library.standin_live_graphs if cu.is_standin else lambda: None
    program, failures = Scripted(cu), Counter()
    for nth in count(1):
        graphs = live_graphs()
        fail(nth)
        try:
            scenario(program)
        except Exception as error:
            raise SystemExit(f"call {nth}, {fail(0)}: {error!r}") from error
        if not (symbol := fail(0)):
            break
        failures[symbol.decode()] += 1
        assert live_graphs() == graphs or symbol == b"cuGraphDestroy", symbol
    print(json.dumps(failures))


if __name__ == "__main__":
    main()
