"""Kernels in CUDA C++, for programs that need a real GPU. CuPy compiles them."""

from ctypes import c_int, c_uint64

import cupy

from correct.programs.device import Device, pointers_to
from support import cuda

LAYERS = 12
MICROSECOND = 1750  # in cycles, roughly

_COMMON = """
__device__ void idle(int cycles) {
  const long long start = clock64();
  while (clock64() - start < cycles) {}
}

__global__ void tick(int* count) {
  if (threadIdx.x == 0 && blockIdx.x == 0) atomicAdd(count, 1);
}
"""


class CompiledDevice(Device):
    """Offers the named kernels of `source`, and `tick`."""

    def __init__(self, source="", *names):
        super().__init__()
        names = ["tick", *names]
        self._module = cupy.RawModule(code=_COMMON + source, name_expressions=names)
        self.functions = {name: self._module.get_function(name).kernel.ptr for name in names}
        self.processors = self.cu.attribute(cuda.MULTIPROCESSOR_COUNT)
        self.ticks = self.buffer()

    def run(self, name, stream, grid, block, *pointers, cycles=None, shared=0):
        """A kernel takes its pointers first, and then perhaps a number of cycles."""
        values = [*map(c_uint64, pointers), *([] if cycles is None else [c_int(cycles)])]
        config = cuda.LaunchConfig((grid, 1, 1, block, 1, 1), shared, stream)
        self.cu.cuLaunchKernelEx(config, self.functions[name], pointers_to(values), None)

    def tick(self, stream=None, grid=1):
        self.run("tick", stream or self.main, grid, 32, self.ticks)

    def capture_layers(self, side_work, main_work, layers=LAYERS):
        """In each layer, side work is recorded first and joined after the main work."""
        with self.capturing():
            for layer in range(layers):
                self.tick()
                self.wait(self.side, self.main)
                side_work(layer)
                main_work(layer)
                self.wait(self.main, self.side)
            self.tick()
