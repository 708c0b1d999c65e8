"""Multi-stream programs with real data flow, which also work out in Python what they must compute."""

import ctypes
import re
from collections import defaultdict
from contextlib import contextmanager
from ctypes import addressof, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

from support import cuda

WORDS = 4096
_SPIN_CYCLES = 3000
_STANDIN_THREADS = 132 * 2048  # an H100's; the stand-in driver runs every kernel as one thread of `mix`

# It computes what `mix` does, on any grid. Every block holds its place for `cycles`, but only one writes.
# With an even salt that is the first block, which reads too early if an edge into the kernel is lost. With an
# odd salt it is the last block, which writes too late if an edge out of the kernel is lost.
_MIX_BLOCKS = """
.version 7.0
.target sm_60
.address_size 64

.visible .entry mix_blocks(.param .u64 out, .param .u64 a, .param .u64 b, .param .u32 salt,
                           .param .u32 cycles)
{
  .reg .u64 %address, %now, %end;
  .reg .u32 %x, %y, %index, %writer;
  .reg .pred %idle, %waiting, %writes;

  mov.u32 %index, %tid.x;
  setp.ne.u32 %idle, %index, 0;
  @%idle bra DONE;

  ld.param.u64 %address, [a];
  ld.volatile.u32 %x, [%address];
  ld.param.u64 %address, [b];
  ld.volatile.u32 %y, [%address];
  mad.lo.u32 %x, %x, 31, %y;
  ld.param.u32 %y, [salt];
  mad.lo.u32 %x, %x, 2654435761, %y;

  and.b32 %y, %y, 1;
  mov.u32 %writer, %nctaid.x;
  sub.u32 %writer, %writer, 1;
  mul.lo.u32 %writer, %writer, %y;
  mov.u32 %index, %ctaid.x;
  setp.eq.u32 %writes, %index, %writer;

  ld.param.u32 %y, [cycles];
  cvt.u64.u32 %end, %y;
  mov.u64 %now, %clock64;
  add.u64 %end, %end, %now;
SPIN:
  mov.u64 %now, %clock64;
  setp.lt.u64 %waiting, %now, %end;
  @%waiting bra SPIN;

  ld.param.u64 %address, [out];
  @%writes st.volatile.u32 [%address], %x;
DONE:
  bar.sync 0;
  ret;
}
"""


@dataclass(frozen=True)
class Size:
    """A wave is as many blocks as the GPU holds at once. A kernel has at least one block."""

    waves: float
    threads: int  # of a block
    cycles: int  # that each block takes


@dataclass
class Step:
    """One node. It writes its own word, from the words of two earlier steps. Word 0 is never written."""

    kind: str
    stream: int
    out: int
    a: int
    b: int
    salt: int
    node: int | None = None
    enabled: bool = True
    size: Size | None = None  # a kernel without one has a single thread


class Program:
    """Streams are small numbers, and the capture begins on stream 0."""

    def __init__(self, cu, salt=0, memory=None):
        self.cu, self.salt = cu, salt
        self.memory = memory or cu.new("cuMemAlloc_v2", 4 * WORDS)
        self.streams = defaultdict(cu.stream)
        self.steps = []
        self.graph = None
        self._kernels = {}
        self._event = cu.new("cuEventCreate", 2)
        self._launch_stream = cu.stream()
        self._last, self._seen = defaultdict(int), defaultdict(int)
        self._alive = []
        self.function("mix")

    def function(self, name):
        if name not in self._kernels:
            source = re.sub(r"\.entry mix", f".entry {name}", (files("inlane._demo") / "mix.ptx").read_text())
            module = self.cu.new("cuModuleLoadData", source.encode())
            self._kernels[name] = self.cu.new("cuModuleGetFunction", module, name.encode())
        return self._kernels[name]

    @cached_property
    def _mix_blocks(self):
        module = self.cu.new("cuModuleLoadData", _MIX_BLOCKS.encode())
        return self.cu.new("cuModuleGetFunction", module, b"mix_blocks")

    @cached_property
    def _threads_in_a_wave(self):
        if self.cu.is_standin:
            return _STANDIN_THREADS
        attribute = self.cu.attribute
        return attribute(cuda.MULTIPROCESSOR_COUNT) * attribute(cuda.THREADS_PER_MULTIPROCESSOR)

    def address(self, word):
        return self.memory + 4 * word

    def step(self, kind, stream):
        out = len(self.steps) + 1
        step = Step(kind, stream, out, self._last[stream], self._seen[stream], self.salt + out)
        self.steps.append(step)
        self._last[stream] = out
        return step

    def kernel_params(self, step, name="mix", b_address=None):
        if size := step.size:
            blocks = max(1, round(size.waves * self._threads_in_a_wave / size.threads))
            function, shape, cycles = self._mix_blocks, (blocks, 1, 1, size.threads, 1, 1), size.cycles
        else:
            function, shape, cycles = self.function(name), (1,) * 6, _SPIN_CYCLES
        pointers = (self.address(step.out), self.address(step.a), b_address or self.address(step.b))
        values = [*map(c_uint64, pointers), c_uint32(step.salt), c_uint32(cycles)]
        arguments = (c_void_p * len(values))(*map(addressof, values))
        self._alive += [values, arguments]
        return cuda.KernelParams(function, shape, 0, addressof(arguments))

    def memset_params(self, step):
        return cuda.MemsetParams(self.address(step.out), 0, step.salt, 4, 1, 1)

    def memcpy_params(self, step):
        return cuda.MemcpyParams.of_word(self.address(step.out), self.address(step.a))

    def _captured(self, step):
        [step.node] = self.cu.frontier(self.streams[step.stream])
        return step

    def kernel(self, stream, attributes=None, **options):
        step = self.step("kernel", stream)
        params = self.kernel_params(step, **options)
        listed = [cuda.Attribute(key, (value,)) for key, value in (attributes or {}).items()]
        array = (cuda.Attribute * len(listed))(*listed)
        config = cuda.LaunchConfig(params.shape, 0, self.streams[stream], array, len(listed))
        self.cu.cuLaunchKernelEx(config, params.func, params.arguments, None)
        return self._captured(step)

    def memset(self, stream):
        step = self.step("memset", stream)
        self.cu.cuMemsetD32Async(self.address(step.out), step.salt, 1, self.streams[stream])
        return self._captured(step)

    def memcpy(self, stream):
        step = self.step("memcpy", stream)
        self.cu.cuMemcpyAsync(self.address(step.out), self.address(step.a), 4, self.streams[stream])
        return self._captured(step)

    def wait(self, stream, source):
        self.cu.cuEventRecord(self._event, self.streams[source])
        self.cu.cuStreamWaitEvent(self.streams[stream], self._event, 0)
        self._seen[stream] = self._last[source]

    @contextmanager
    def capturing(self, mode=cuda.GLOBAL):
        self.cu.cuStreamBeginCapture_v2(self.streams[0], mode)
        try:
            yield self
        finally:
            self.graph = self.cu.get("cuStreamEndCapture", self.streams[0])

    def layers(self, count, early=True, side_work=None):
        """Three fork/joins a layer, one nested. `side_work(stream)` starts each piece of side work."""

        def side(stream):
            (side_work or self.kernel)(stream)
            self.kernel(stream)

        @contextmanager
        def overlapped_by(stream):
            self.wait(stream, 0)
            if early:
                side(stream)
            yield
            if not early:
                side(stream)
            self.wait(0, stream)
            self.kernel(0)

        for _ in range(count):
            self.kernel(0)
            with overlapped_by(1):
                self.kernel(0)
            with overlapped_by(1):
                self.kernel(0)
                with overlapped_by(2):
                    self.kernel(0)

    def at_random(self, generator, size, streams):
        entered = [0]
        while len(self.steps) < size:
            stream = generator.randrange(streams)
            if stream not in entered or generator.random() < 0.3:
                self.wait(stream, generator.choice(entered))
                entered += [stream] if stream not in entered else []
            else:
                generator.choices([self.kernel, self.memset, self.memcpy], [8, 1, 1])[0](stream)
        for stream in entered[1:]:
            self.wait(0, stream)

    def expected(self):
        words = [0] * WORDS
        for step in self.steps:
            mixed = ((words[step.a] * 31 + words[step.b]) * 2654435761 + step.salt) % 2**32
            if step.enabled:
                words[step.out] = {"kernel": mixed, "memset": step.salt, "memcpy": words[step.a]}[step.kind]
        return words

    def run(self, executable):
        self.cu.cuMemsetD32Async(self.memory, 0, WORDS, self._launch_stream)
        self.cu.cuGraphLaunch(executable, self._launch_stream)
        self.cu.cuStreamSynchronize(self._launch_stream)
        words = (c_uint32 * WORDS)()
        self.cu.cuMemcpyDtoH_v2(words, self.memory, ctypes.sizeof(words))
        return list(words)

    def check(self, executable):
        assert self.run(executable) == self.expected()


def layered(cu, count=4, early=True, **options):
    program = Program(cu, **options)
    with program.capturing():
        program.layers(count, early)
    return program
