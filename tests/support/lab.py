"""Small Driver API programs with named kernels and buffers of one word each."""

import json
import sys
import threading
from contextlib import contextmanager
from ctypes import addressof, byref, c_uint32, c_uint64, c_void_p
from importlib.resources import files

from support import cuda

LEGACY, PER_THREAD = 1, 2
# Its pointers escape into a variable. The stand-in runs every kernel as `mix`, which writes the first.
_CLOSED = """.version 7.0
.target sm_60
.address_size 64
.global .u64 kept[3];
.entry closed(.param .u64 out, .param .u64 a, .param .u64 b, .param .u32 salt, .param .u32 cycles) {
  .reg .b64 %p<3>;
  ld.param.u64 %p0, [out]; ld.param.u64 %p1, [a]; ld.param.u64 %p2, [b];
  st.global.u64 [kept], %p0; st.global.u64 [kept+8], %p1; st.global.u64 [kept+16], %p2;
  ret;
}"""


def mix(a, b=0, salt=0):
    return ((a * 31 + b) * 2654435761 + salt) % 2**32


def mangled(name):
    """name(unsigned*, const unsigned*, const unsigned*, unsigned, unsigned)"""
    return f"_Z{len(name)}{name}PjPKjS1_jj"


class Lab:
    def __init__(self, blocking=False, route="cuda13"):
        self.cu = cuda.Cuda(route)
        self.main = self.cu.new("cuStreamCreate", 0 if blocking else 1)
        self.side = self.cu.stream()
        self.zero = self.buffer()
        self.status = self.graph = None
        self._functions = {}

    def buffer(self, value=0, size=256):
        address = self.cu.new("cuMemAlloc_v2", size)
        self.write(address, value)
        return address

    def write(self, address, value):
        self.cu.cuCtxSynchronize()  # or a stray that is still running could overwrite it
        self.cu.cuMemsetD32Async(address, value, 1, self.main)
        self.cu.cuCtxSynchronize()

    def read(self, address):
        self.cu.cuCtxSynchronize()
        word = c_uint32()
        self.cu.cuMemcpyDtoH_v2(byref(word), address, 4)
        return word.value

    def function(self, symbol, target=60, load="ld.volatile"):
        if symbol not in self._functions:
            source = (files("inlane._demo") / "mix.ptx").read_text().replace(".entry mix", f".entry {symbol}")
            source = source.replace("sm_60", f"sm_{target}").replace(".version 7.0", ".version 7.8")
            module = self.cu.new("cuModuleLoadData", source.replace("ld.volatile", load).encode())
            self._functions[symbol] = self.cu.new("cuModuleGetFunction", module, symbol.encode())
        return self._functions[symbol]

    def closed_function(self, symbol):
        """Its PTX does not show what it does with its pointers."""
        module = self.cu.new("cuModuleLoadData", _CLOSED.replace("closed", symbol).encode())
        return self.cu.new("cuModuleGetFunction", module, symbol.encode())

    def launch(
        self,
        name,
        stream,
        out,
        a=None,
        b=None,
        *,
        salt=0,
        cycles=3000,
        typed=True,
        attributes=(),
        threads=1,
        blocks=1,
    ):
        """Returns the status. An untyped kernel is extern "C", so nothing tells what it reads or writes."""
        values = [*map(c_uint64, (out, a or self.zero, b or self.zero)), c_uint32(salt), c_uint32(cycles)]
        listed = [cuda.Attribute(key, tuple(value)) for key, *value in attributes]
        config = cuda.LaunchConfig(
            (blocks, 1, 1, threads, 1, 1), 0, stream, (cuda.Attribute * len(listed))(*listed), len(listed)
        )
        function = self.function(mangled(name) if typed else name)
        return self.cu.status(
            "cuLaunchKernelEx", config, function, (c_void_p * 5)(*map(addressof, values)), None
        )

    def wait(self, stream, source):
        event = self.cu.new("cuEventCreate", 2)
        self.cu.cuEventRecord(event, source)
        self.cu.cuStreamWaitEvent(stream, event, 0)

    @contextmanager
    def capturing(self, mode=cuda.GLOBAL):
        self.cu.cuStreamBeginCapture_v2(self.main, mode)
        yield
        graph = c_uint64()
        self.status = self.cu.status("cuStreamEndCapture", self.main, byref(graph))
        self.graph = graph.value

    def instantiate(self):
        return self.cu.instantiate(self.graph)

    def replay(self, executable=None, times=1):
        executable = executable or self.instantiate()
        self.cu.cuCtxSynchronize()
        for _ in range(times):
            self.cu.cuGraphLaunch(executable, self.main)
        self.cu.cuCtxSynchronize()
        return executable

    def on_another_thread(self, action):
        def work():
            self.cu.cuCtxSetCurrent(self.cu.context)
            action()

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()


def main(cases):
    """Runs the case that the command line names, with its options in JSON, and prints its result."""
    print(json.dumps(cases[sys.argv[1]](**json.loads(sys.argv[2]))))
