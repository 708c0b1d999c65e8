"""Servers in miniature, for `inlane run --profile`. The stand-in CUPTI takes a cycle for a nanosecond."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import inlane
from support.lab import Lab, main

lab = Lab(route="dlsym")
US = 1000
KERNEL_KIND = 10


def layer(number: int, mlp_us: int, gate_us: int) -> None:
    """Takes 12 us and the longer of its two branches."""

    def launch(name: str, stream: int, us: int) -> None:
        with inlane.label(f"layers.{number}.{name}"):
            lab.launch(name, stream, words[name], cycles=us * US)

    launch("norm", lab.main, 10)
    lab.wait(lab.side, lab.main)
    launch("gate", lab.side, gate_us)
    launch("mlp", lab.main, mlp_us)
    lab.wait(lab.main, lab.side)
    with inlane.label(f"layers.{number}.clear"):
        lab.cu.cuMemsetD32Async(words["norm"], 0, 1, lab.main)
        lab.cu.cuMemcpyAsync(words["gate"], words["mlp"], 4, lab.main)


def capture(label: str = "decode bs=1", segments: int = 1, mlp_us: int = 100, gate_us: int = 30) -> list[int]:
    executables = []
    with inlane.graph_label(label) if label else nullcontext():
        for _ in range(segments):
            with lab.capturing():
                for number in range(2):
                    layer(number, mlp_us, gate_us)
            executables.append(lab.instantiate())
    return executables


def serve(step: list[int], times: int) -> None:
    for _ in range(times):
        for executable in step:
            lab.cu.cuGraphLaunch(executable, lab.main)
        lab.launch("sample", lab.main, words["norm"], cycles=5 * US)


def cupti() -> ctypes.CDLL:
    return ctypes.CDLL(os.environ["INLANE_CUPTI"])


def state() -> dict[str, int]:
    values = (ctypes.c_int * 4)()
    cupti().standin_cupti_state(values)
    return dict(zip(["attachments", "attached", "kinds", "subscribed"], values, strict=True))


def until(holds: Callable[[], object], meanwhile: Callable[[], None] = lambda: None) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        meanwhile()
        time.sleep(0.01)


def traces() -> list[Path]:
    return list(Path(os.environ["INLANE_OUT"]).glob("[!.]*.inlane-trace.json.gz"))


def threads() -> int:
    return len(list(Path("/proc/self/task").iterdir()))


def settle(step: list[int]) -> None:
    """Lets the window's thread end, and gives inlane the launch that it needs to detach."""
    until(lambda: threads() == alone)
    serve(step, 1)


def plain(times: int = 40, **shape: int) -> dict[str, object]:
    step = capture(**shape)
    serve(step, times)
    settle(step)
    return {"loaded": "libcupti" in Path("/proc/self/maps").read_text(), "word": lab.read(words["gate"])}


def states(**shape: int) -> list[dict[str, int]]:
    step, seen = capture(**shape), []
    for times in 20, 1, 20:
        serve(step, times)
        seen.append(state())
    settle(step)
    time.sleep(1.1)
    serve(step, 100)
    return [*seen[:2], state()]


def launched_before_the_detach() -> dict[str, int]:
    """An open capture holds the detach back, so the step runs after its window has been written."""
    step, other = capture(), lab.cu.stream()
    serve(step, 33)
    until(lambda: threads() == alone)
    with lab.capturing(mode=2):
        lab.cu.cuGraphLaunch(step[0], other)
    serve(step, 1)
    return state()


def two_steps() -> int:
    unused = [capture(f"decode bs={size}") for size in range(2, 100)]
    for step in unused:
        serve(step, 2)
    first, second = capture(), capture("decode bs=128", 3, mlp_us=200)
    serve(first, 40)
    settle(first)
    time.sleep(1.1)
    serve(second, 21)  # a rare step, with one launch in its window
    serve(first, 20)
    settle(first)
    return state()["attachments"]


def ends(how: str, times: int = 25, **shape: int) -> None:
    serve(capture(**shape), times)
    if how == "killed":
        until(traces)
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.1)


def slow_gpu() -> bool:
    """Whether the host got through its launches before the GPU did."""
    step = capture(mlp_us=100_000)
    serve(step, 21)
    started = time.monotonic()
    serve(step, 12)
    is_ahead = time.monotonic() - started < 12 * 0.2 and not traces()
    until(traces)
    return is_ahead


def beside_captures() -> list[int]:
    """Whether CUPTI is attached after each stretch of launches."""
    step, seen = capture(), []
    other = lab.cu.stream()
    for _ in range(2):
        with lab.capturing(mode=2):
            for _ in range(30):
                lab.cu.cuGraphLaunch(step[0], other)
            seen.append(state()["attached"])
        assert lab.status == 0
        serve(step, 1)
        seen.append(state()["attached"])
        until(lambda: threads() == alone)
    return seen


def other_profiler(after: int) -> dict[str, int]:
    """Starts as PyTorch's does, after so many launches. Returns CUPTI's state, and the bytes that it got."""
    step, got, room = capture(), [], (ctypes.c_uint64 * (1 << 17))()
    size, pointer = ctypes.c_size_t, ctypes.POINTER(ctypes.c_size_t)

    @ctypes.CFUNCTYPE(None, pointer, pointer, pointer)
    def request(*results: ctypes.Array[ctypes.c_size_t]) -> None:
        results[0][0], results[1][0], results[2][0] = ctypes.addressof(room), ctypes.sizeof(room), 0

    complete = ctypes.CFUNCTYPE(None, *[size] * 5)(lambda *given: got.append(given[-1]))
    serve(step, after)
    if after > 40:
        settle(step)
    assert cupti().cuptiSubscribe(ctypes.byref(size()), complete, None) == 0
    cupti().cuptiActivityRegisterCallbacks(request, complete)
    cupti().cuptiActivityEnable(KERNEL_KIND)
    serve(step, 40)
    settle(step)
    cupti().cuptiActivityFlushAll(1)
    return state() | {"bytes": sum(got)}


def on_four_threads() -> dict[str, int]:
    step = capture()

    def work(_: int) -> None:
        lab.cu.cuCtxSetCurrent(lab.cu.context)
        for _ in range(200):
            lab.cu.cuGraphLaunch(step[0], lab.main)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    settle(step)
    return state()


def forks() -> int:
    step = capture()
    serve(step, 25)
    if not (child := os.fork()):
        sys.exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


words = {name: lab.buffer() for name in ("norm", "gate", "mlp")}
alone = threads()
main(globals())
