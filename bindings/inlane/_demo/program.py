"""The demo's CUDA program, which knows nothing of inlane. It needs only the driver, and prints JSON.

It captures 43 layers. Each forks side work three times, once inside another fork, and records the side work
before the main-stream work that it overlaps.
"""

import ctypes
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

LAYERS = 43
_SPIN_CYCLES = 4000
_REPLAYS = 100
_NON_BLOCKING = 1


class DriverError(RuntimeError):
    pass


class Driver:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status != 0:
            raise DriverError(f"{name} failed with error {status}")

    def create(self, name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def next_stream_id(self) -> int:
        stream, number = self.create("cuStreamCreate", _NON_BLOCKING), c_uint64()
        self.call("cuStreamGetId", stream, byref(number))
        self.call("cuStreamDestroy_v2", stream)
        return number.value

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value


class Step:
    """Each of the three streams has one word of state, and side results are mixed into the main stream's."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        module = driver.create("cuModuleLoadData", Path(__file__).with_name("mix.ptx").read_bytes())
        self.kernel = driver.create("cuModuleGetFunction", module, b"mix")
        self.streams = [driver.create("cuStreamCreate", _NON_BLOCKING) for _ in range(3)]
        self.event = driver.create("cuEventCreate", 0)
        self.words = driver.create("cuMemAlloc_v2", c_size_t(4096)).value or 0
        driver.call("cuMemsetD32Async", c_void_p(self.words), 1, c_size_t(1024), self.streams[0])
        self.launches = 0

    def work(self, stream: int, kernels: int, using: int | None = None) -> None:
        for _ in range(kernels):
            self.launches += 1
            words = (
                c_uint64(self.words + 4 * i) for i in (stream, stream, stream if using is None else using)
            )
            values = [*words, c_uint32(self.launches), c_uint32(_SPIN_CYCLES)]
            pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
            self.driver.call("cuLaunchKernel", self.kernel, *[1] * 6, 0, self.streams[stream], pointers, None)

    def wait(self, stream: int, source: int) -> None:
        self.driver.call("cuEventRecord", self.event, self.streams[source])
        self.driver.call("cuStreamWaitEvent", self.streams[stream], self.event, 0)

    @contextmanager
    def overlapped_by(self, side: int) -> Iterator[None]:
        self.wait(side, 0)
        self.work(side, 2)
        yield
        self.wait(0, side)
        self.work(0, 1, using=side)

    def capture(self) -> c_void_p:
        self.driver.call("cuStreamBeginCapture_v2", self.streams[0], 0)
        for _ in range(LAYERS):
            self.work(0, 1)
            with self.overlapped_by(1):
                self.work(0, 4)
            self.work(0, 1)
            with self.overlapped_by(1):
                self.work(0, 1)
                with self.overlapped_by(2):
                    self.work(0, 2)
                self.work(0, 1)
        graph = c_void_p()
        self.driver.call("cuStreamEndCapture", self.streams[0], byref(graph))
        return graph

    def replay_microseconds(self, executable: c_void_p) -> float:
        start = time.perf_counter()
        self.driver.call("cuGraphLaunch", executable, self.streams[0])
        self.driver.call("cuStreamSynchronize", self.streams[0])
        return (time.perf_counter() - start) * 1e6


def measure() -> dict[str, object]:
    try:
        driver = Driver()
        driver.call("cuInit", 0)
        driver.call("cuCtxSetCurrent", driver.create("cuDevicePrimaryCtxRetain", 0))
    except (OSError, DriverError) as error:
        return {"no_gpu": "there is no CUDA driver" if isinstance(error, OSError) else str(error)}
    name = ctypes.create_string_buffer(256)
    driver.call("cuDeviceGetName", name, len(name), 0)
    step = Step(driver)
    graph = step.capture()

    # Stream ids are sequential, so those that an instantiation uses up count its lanes.
    free, first_id = driver.free_bytes(), driver.next_stream_id()
    executable = driver.create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
    lanes = driver.next_stream_id() - first_id - 1
    replay = statistics.median(step.replay_microseconds(executable) for _ in range(_REPLAYS))
    output = c_uint32()
    driver.call("cuMemcpyDtoH_v2", byref(output), c_void_p(step.words), c_size_t(4))
    return {
        "device": name.value.decode(),
        "kernels": step.launches,
        "lanes": lanes,
        "replay_us": replay,
        "memory_mib": (free - driver.free_bytes()) / 2**20,
        "output": output.value,
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
