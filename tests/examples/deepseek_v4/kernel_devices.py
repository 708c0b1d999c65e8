"""Runs a launcher on NumPy arrays, on the CPU harness or on an NVIDIA GPU."""

import ctypes
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import ml_dtypes  # noqa: F401  It gives NumPy the type bfloat16.
import numpy as np
import pytest
from dsv4.library import Array, Library
from kernel_builds import built

POISON = 0xFF  # NaN in every float type.
GUARD = 4096


class Out(NamedTuple):
    """Stands for an output, which starts as poison."""

    shape: tuple
    dtype: str = "bfloat16"

    def poisoned(self):
        size = int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize
        return np.full(size, POISON, np.uint8).view(self.dtype).reshape(self.shape)


class Device:
    def __init__(self, target):
        self.library = Library(built(target))

    def run(self, launcher, *values, returning=None):
        """The outputs, or the arguments at the places `returning`. An array passed twice is one buffer."""
        places = returning or [i for i, value in enumerate(values) if isinstance(value, Out)]
        values = [value.poisoned() if isinstance(value, Out) else value for value in values]
        before = {id(v): np.frombuffer(v.tobytes(), np.uint8) for v in values if isinstance(v, np.ndarray)}

        def launch(stream, addresses):
            arguments = [
                Array(v.dtype.name, addresses[id(v)], v.shape) if id(v) in before else v for v in values
            ]
            self.library.launch(launcher, stream, *arguments)

        after = self.execute(launch, before)
        for key in before.keys() - {id(values[i]) for i in places}:
            assert np.array_equal(before[key], after[key]), f"{launcher} changed an input"
        results = [after[id(values[i])].view(values[i].dtype).reshape(values[i].shape) for i in places]
        return results[0] if len(results) == 1 else results


class Harness(Device):
    def execute(self, launch, contents):
        guard = np.full(GUARD, POISON, np.uint8)
        buffers = {key: np.concatenate([guard, data, guard]) for key, data in contents.items()}
        launch(0, {key: buffer.ctypes.data + GUARD for key, buffer in buffers.items()})
        for buffer in buffers.values():
            assert (buffer[:GUARD] == POISON).all() and (buffer[-GUARD:] == POISON).all(), (
                "a write out of bounds"
            )
        return {key: buffer[GUARD:-GUARD] for key, buffer in buffers.items()}


class Gpu(Device):
    """Each array is an allocation of its own size, so that compute-sanitizer sees every overrun."""

    def __init__(self, target):
        super().__init__(target)
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", 0))
        self.stream = self.create(
            "cuStreamCreate", 1
        )  # Non-blocking, so a launch elsewhere misses the graph.

    def call(self, name, *arguments):
        arguments = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        status = getattr(self.driver, name)(*arguments)
        assert status == 0, f"{name} failed with {status}"

    def create(self, name, *arguments):
        handle = ctypes.c_uint64()
        self.call(name, ctypes.byref(handle), *arguments)
        return handle.value

    def capture(self, action):
        graph = ctypes.c_uint64()
        self.call(
            "cuStreamBeginCapture_v2", self.stream, 0
        )  # Global mode: allocating or waiting is an error.
        try:
            action()
        finally:
            self.call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        executable = self.create("cuGraphInstantiateWithFlags", graph, 0)
        self.call("cuGraphDestroy", graph)
        return executable

    def execute(self, launch, contents):
        """Launches directly and from a graph, which must give the same bits."""
        addresses = {key: self.create("cuMemAlloc_v2", max(data.size, 1)) for key, data in contents.items()}

        def outcome(action):
            for key, data in contents.items():
                self.call("cuMemcpyHtoD_v2", addresses[key], data.ctypes.data, data.size)
            self.call("cuCtxSynchronize")
            action()
            self.call("cuCtxSynchronize")
            results = {key: np.empty_like(data) for key, data in contents.items()}
            for key, data in results.items():
                self.call("cuMemcpyDtoH_v2", data.ctypes.data, addresses[key], data.size)
            return results

        try:
            direct = outcome(lambda: launch(self.stream, addresses))
            executable = self.capture(lambda: launch(self.stream, addresses))
            replayed = outcome(lambda: self.call("cuGraphLaunch", executable, self.stream))
            self.call("cuGraphExecDestroy", executable)
        finally:
            for address in addresses.values():
                self.call("cuMemFree_v2", address)
        assert all(np.array_equal(direct[key], replayed[key]) for key in direct), "the graph gave other bits"
        return direct


@cache
def has_gpu():
    code = "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


needs_gpu = pytest.mark.skipif(not has_gpu(), reason="needs an NVIDIA GPU")


@cache
def open_device(target):
    return Gpu(target) if target == "cuda" else Harness(target)


def cases(names="", small=((),), real=()):
    """Runs a test on every device with the `small` cases, and on the GPU also with the `real` ones."""
    plan = [
        ("cpu32", "small", small),
        ("cpu64", "small", small),
        ("cuda", "small", small),
        ("cuda", "real", real),
    ]
    return pytest.mark.parametrize(
        ["device", *names.split()],
        [
            pytest.param(
                target,
                *case,
                marks=[needs_gpu] if target == "cuda" else [],
                id="-".join(map(str, [target, kind, *case])),
            )
            for target, kind, listed in plan
            for case in listed
        ],
        indirect=["device"],
    )
