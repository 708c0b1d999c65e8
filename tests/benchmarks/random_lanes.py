"""random_lanes.py SEED LAYERED IRREGULAR WIDE: times and traces so many captures, and prints JSON.

It runs under the preload with INLANE_SKIP=untouched, and measures each capture with and without the passes.
"""

import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from ctypes import byref, c_float
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import inlane
from support import cuda
from support.program import Size, Step
from support.scripts import Launch, Scripted, Wait, random_script, random_size, with_sizes

UNTOUCHED, WITH_INLANE = "untouched", "inlane"
SLOWER = 1.03
COPIES, ROUNDS = 4, 3  # executables of one graph differ more than the launches of one executable
SPIN_CYCLES = 200_000
TRACE_BATCH = 100
NOT_READY = 600


@dataclass(frozen=True)
class Branch:
    """The kernels on a side stream, and those on the main stream after the fork and after the join."""

    side: int
    after_fork: int
    after_join: int


def layered_script(layers, branches, pool):
    """Each layer records its branches early, on streams that it takes in turn from a pool."""
    script, side_streams = [], cycle(range(1, pool + 1))

    def launch(stream, kernels=1):
        script.extend([Launch(stream, "kernel", 1, 0, 0)] * kernels)

    for _ in range(layers):
        forks = [(branch, next(side_streams)) for branch in branches]
        launch(0)
        for branch, stream in forks:
            script.append(Wait(stream, 0))
            launch(stream, branch.side)
            launch(0, branch.after_fork)
        launch(0)
        for branch, stream in reversed(forks):
            script.append(Wait(0, stream))
            launch(0, branch.after_join)
        launch(0)
    return script


def random_layered_script(generator):
    """As in a model, every layer has the same kernels. So a loss in one layer cannot average out."""
    branches = [
        Branch(generator.randint(1, 2), generator.randint(0, 1), generator.randint(0, 1))
        for _ in range(generator.randint(1, 3))
    ]
    pool = len(branches) + generator.choice([0, 0, 1, 3])
    sizes = [random_size(generator) for line in layered_script(1, branches, pool) if isinstance(line, Launch)]
    return with_sizes(layered_script(generator.randint(4, 8), branches, pool), cycle(sizes))


def random_irregular_script(generator):
    return random_script(
        generator, generator.randint(12, 100), generator.randint(2, 8), ends=generator.random() < 0.75
    )


def wide_scripts():
    return [
        layered_script(20, [Branch(2, nested, nested)] * sides, pool)
        for sides, pool in [(1, 1), (1, 4), (2, 2), (3, 3), (3, 7), (6, 6), (9, 9)]
        for nested in (0, 1)
    ]


class Subject:
    """One script, captured once for each side.

    The passes may edit the graph that they are given. So the untouched side has a graph of its own, whose
    label INLANE_SKIP names.
    """

    def __init__(self, program, script):
        self._cu, self._graphs = program.cu, {}
        for side in (UNTOUCHED, WITH_INLANE):
            with inlane.graph_label(side):
                self._graphs[side], steps = program.capture(script)
        captured = inlane.read(self._graphs[UNTOUCHED])
        self.row = {
            "script": script_text(script),
            "nodes": len(steps),
            "width": captured.width,
            "predicted": {UNTOUCHED: captured.lanes},
            "traced": {},
        }

    def instantiate(self, side):
        before = inlane.totals()
        executable = self._cu.instantiate(self._graphs[side])
        after = inlane.totals()
        if side == UNTOUCHED:
            assert after.rewritten == before.rewritten, f"INLANE_SKIP must name the label {UNTOUCHED!r}"
        else:
            self.row["predicted"][side] = after.lanes_after - before.lanes_after
        return executable


class Stopwatch:
    """Times launches with events. They queue behind a kernel that spins, since the host may be the slower."""

    def __init__(self, program):
        self._program, self._cu, self._stream = program, program.cu, program.streams[0]
        self._start, self._end = (self._cu.new("cuEventCreate", 0) for _ in range(2))

    def _spin(self, cycles):
        params = self._program.kernel_params(Step("kernel", 0, 1, 0, 0, 0, size=Size(0, 1, cycles)))
        self._cu.cuLaunchKernel(params.func, *params.shape, 0, self._stream, params.arguments, None)

    def milliseconds(self, executable, launches):
        cu, elapsed = self._cu, c_float()
        for doublings in range(12):
            self._spin(SPIN_CYCLES << doublings)
            cu.cuEventRecord(self._start, self._stream)
            for _ in range(launches):
                cu.cuGraphLaunch(executable, self._stream)
            cu.cuEventRecord(self._end, self._stream)
            in_time = cu.status("cuEventQuery", self._start) == NOT_READY
            cu.cuEventSynchronize(self._end)
            if in_time:
                cu.cuEventElapsedTime(byref(elapsed), self._start, self._end)
                return elapsed.value
        raise RuntimeError("the host never got ahead of the GPU")


def shuffled(items):
    return random.sample(items, len(items))


def replay_ratios(program, stopwatch, subject, launches):
    """Each side's replay time over that of a baseline, which is one more set of untouched executables.

    So the untouched side is the control, and shows how far timings differ by chance.
    """
    cu, sets = program.cu, {"baseline": [], UNTOUCHED: [], WITH_INLANE: []}
    # In a fixed order, one of two sets with the same graph can be 2% slower every time.
    for name in shuffled([*sets] * COPIES):
        sets[name].append(subject.instantiate(UNTOUCHED if name == "baseline" else name))
    everyone = [executable for executables in sets.values() for executable in executables]
    for executable in shuffled(everyone):  # the first launch uploads an executable
        cu.cuGraphLaunch(executable, program.streams[0])
    cu.cuStreamSynchronize(program.streams[0])
    rounds = [
        {one: stopwatch.milliseconds(one, launches) for one in shuffled(everyone)} for _ in range(ROUNDS)
    ]
    times = {
        name: sum(statistics.median(times[one] for times in rounds) for one in executables)
        for name, executables in sets.items()
    }
    for executable in everyone:
        cu.cuGraphExecDestroy(executable)
    return {side: times[side] / times["baseline"] for side in (UNTOUCHED, WITH_INLANE)}


def time_replays(program, subjects, launches):
    stopwatch = Stopwatch(program)
    for subject in subjects:
        subject.row["replay"] = replay_ratios(program, stopwatch, subject, launches)
        if max(subject.row["replay"].values()) > SLOWER:
            subject.row["replay again"] = replay_ratios(program, stopwatch, subject, launches)


def traced_streams(program, executables):
    """For each executable, the stream of each of its kernels."""
    import torch  # the command line reads this file's constants, and must start without PyTorch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for executable in executables:
            program.cu.cuGraphLaunch(executable, program.streams[0])
            program.cu.cuStreamSynchronize(program.streams[0])
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    streams = defaultdict(list)
    for event in events:
        if event.get("cat") == "kernel":
            streams[event["args"]["correlation"]].append(event["args"]["stream"])
    assert len(streams) == len(executables), "the trace lacks a launch"
    return [used for _, used in sorted(streams.items())]


def trace_lanes(program, subjects):
    jobs = [(subject, side) for subject in subjects for side in (UNTOUCHED, WITH_INLANE)]
    executables = [subject.instantiate(side) for subject, side in jobs]
    for (subject, side), streams in zip(jobs, traced_streams(program, executables), strict=True):
        assert len(streams) == subject.row["nodes"], "the trace lacks a kernel"
        subject.row["traced"][side] = len(set(streams))
    for executable in executables:
        program.cu.cuGraphExecDestroy(executable)


def script_text(script):
    """A wait is STREAM<SOURCE. A kernel is STREAM, or STREAM:WAVES,THREADS,CYCLES if it has a size."""

    def word(line):
        if isinstance(line, Wait):
            return f"{line.stream}<{line.source}"
        size = line.size
        return f"{line.stream}:{size.waves:.3g},{size.threads},{size.cycles}" if size else str(line.stream)

    return " ".join(map(word, script))


def main(seed, layered, irregular, wide):
    random.seed(seed)
    program = Scripted(cuda.Cuda("cuda13"))

    def drawn(make_script, number):
        generator = random.Random(seed)
        return [make_script(generator) for _ in range(number)]

    # An irregular capture is so short that one timing takes several launches.
    families = [
        ("layered captures with mixed kernel sizes", drawn(random_layered_script, layered), 1),
        ("irregular captures", drawn(random_irregular_script, irregular), 3),
        ("wide layered captures", wide_scripts()[:wide], 1),
    ]
    rows, everyone = {}, []
    for family, scripts, launches in families:
        subjects = [Subject(program, script) for script in scripts]
        time_replays(program, subjects, launches)
        everyone += subjects
        if subjects:
            rows[family] = [subject.row for subject in subjects]
    # The profiler comes last, so that it cannot affect a timing.
    for start in range(0, len(everyone), TRACE_BATCH):
        trace_lanes(program, everyone[start : start + TRACE_BATCH])
    print(json.dumps(rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
