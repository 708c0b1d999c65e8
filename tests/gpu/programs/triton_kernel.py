import triton
import triton.language as tl


@triton.jit
def cube(source, target, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + index)
    tl.store(target + index, x * x * x)
