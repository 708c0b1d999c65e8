"""Runs one program again and again, failing the next of inlane's own driver calls each time.

Prints how often each function failed. It needs the stand-in driver.
"""

import json
import random
from collections import Counter
from ctypes import byref, c_char_p, c_int, c_uint64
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
    executable = cu.instantiate(first)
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
    program = Scripted(Announcing())
    library = program.cu.library
    library.standin_fail_other_call.restype = c_char_p
    failures = Counter()
    for nth in count(1):
        graphs = library.standin_live_graphs()
        library.standin_fail_other_call(nth)
        try:
            scenario(program)
        except Exception as error:
            raise SystemExit(f"call {nth}, {library.standin_fail_other_call(0)}: {error!r}") from error
        if not (symbol := library.standin_fail_other_call(0)):
            break
        failures[symbol.decode()] += 1
        assert library.standin_live_graphs() == graphs or symbol == b"cuGraphDestroy", symbol
    print(json.dumps(failures))


if __name__ == "__main__":
    main()
