"""What the Driver API programs share. Streams are non-blocking, like PyTorch's, unless a program asks."""

import json
import os
from contextlib import contextmanager
from ctypes import addressof, c_uint32, c_uint64, c_void_p
from importlib.resources import files

from support import cuda
from support.lab import Lab, mangled

DEFAULT_STREAM = 0


def pointers_to(values):
    return (c_void_p * len(values))(*map(addressof, values))


def finish_at_once(result):
    """Prints a case's result and ends the process, so that no callback can enter a dying interpreter."""
    print(json.dumps(result), flush=True)
    os._exit(0)


class Mix:
    """The `mix` kernel under a name, in a module of its own. Create it before a capture.

    Unless it is `typed`, its name shows no `const`. With `in_place`, its PTX reads `out` and not `b`.
    """

    def __init__(self, device, name, *, typed=True, in_place=False):
        self._device, cu, symbol = device, device.cu, mangled(name) if typed else name
        source = (files("inlane._demo") / "mix.ptx").read_text().replace(".entry mix", f".entry {symbol}")
        source = source.replace("[b]", "[out]") if in_place else source
        self.module = cu.new("cuModuleLoadData", source.encode())
        self._function = cu.new("cuModuleGetFunction", self.module, symbol.encode())
        # The first launch finishes loading the kernel.
        spare = device.buffer(1)
        self(device.main, spare, spare, spare + 4)
        cu.cuCtxSynchronize()

    def status(self, stream, out, a=None, b=None, *, salt=0, cycles=2000):
        zero = self._device.zero
        values = [*map(c_uint64, (out, a or zero, b or zero)), c_uint32(salt), c_uint32(cycles)]
        shape = (1,) * 6
        return self._device.cu.status(
            "cuLaunchKernel", self._function, *shape, 0, stream, pointers_to(values), None
        )

    def __call__(self, *arguments, **options):
        if status := self.status(*arguments, **options):
            raise cuda.CudaError(f"cuLaunchKernel failed with error {status}")


class Device(Lab):
    def __init__(self, blocking=False):
        super().__init__(blocking, route="dlsym")
        self._event = self.event()

    def event(self):
        return self.cu.new("cuEventCreate", 2)

    def buffer(self, value=0, size=256):
        """Every word starts as `value`."""
        address = self.cu.new("cuMemAlloc_v2", size)
        self.fill(address, value, size // 4)
        return address

    def pinned(self, value=0):
        address = self.cu.new("cuMemHostAlloc", 256, 0)
        c_uint32.from_address(address).value = value
        return address

    def fill(self, address, value, count):
        self.cu.cuCtxSynchronize()
        self.cu.cuMemsetD32Async(address, value, count, self.main)
        self.cu.cuCtxSynchronize()

    def words(self, address, count):
        self.cu.cuCtxSynchronize()
        words = (c_uint32 * count)()
        self.cu.cuMemcpyDtoH_v2(words, address, 4 * count)
        return list(words)

    def wait(self, stream, source):
        """One event serves every fork and join."""
        self.cu.cuEventRecord(self._event, source)
        self.cu.cuStreamWaitEvent(stream, self._event, 0)

    @contextmanager
    def capturing(self, mode=cuda.GLOBAL):
        """The capture must succeed. Work that went to other streams has finished when the block ends."""
        with super().capturing(mode):
            yield
        if self.status:
            raise cuda.CudaError(f"cuStreamEndCapture failed with error {self.status}")
        self.cu.cuCtxSynchronize()

    def update(self, executable):
        """Updates the executable from the latest capture, and returns the status."""
        return self.cu.status("cuGraphExecUpdate_v2", executable, self.graph, cuda.UpdateResult())
