"""random_lanes.py SEED COUNT: traces and times random captures with and without the rewrite, and prints JSON.

It runs under the preload, with INLANE_SKIP=plain.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from itertools import count
from pathlib import Path

import torch

import inlane
from benchmarks.workers import SLOWER
from support import cuda
from support.scripts import Launch, Scripted, Wait, random_script

COPIES, ROUNDS, LAUNCHES = 5, 5, 4
SPIN_CYCLES = 400_000


def layered_script(layers, sides, pool, nested):
    """Each layer forks `sides` streams early, which it takes in turn from a pool."""
    script = []

    def launch(*streams):
        script.extend(Launch(stream, "kernel", 1, 0, 0) for stream in streams)

    for layer in range(layers):
        streams = [1 + (layer * sides + i) % pool for i in range(sides)]
        launch(0)
        for stream in streams:
            script.append(Wait(stream, 0))
            launch(stream, stream, *[0] * nested)
        launch(0)
        for stream in reversed(streams):
            script.append(Wait(0, stream))
            launch(*[0] * nested)
        launch(0)
    return script


def traced_lanes(program, executables):
    with tempfile.TemporaryDirectory() as folder:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            for executable in executables:
                host_time(program, executable, 1)
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    streams = defaultdict(list)
    for event in events:
        if event.get("cat") == "kernel":
            streams[event["args"]["correlation"]].append(event["args"]["stream"])
    assert len(streams) == len(executables), "the trace lacks a launch"
    return [(len(set(used)), len(used)) for _, used in sorted(streams.items())]


def host_time(program, executable, launches=LAUNCHES):
    start = time.perf_counter()
    for _ in range(launches):
        program.cu.cuGraphLaunch(executable, program.streams[0])
    program.cu.cuStreamSynchronize(program.streams[0])
    return time.perf_counter() - start


def gpu_time(program, executable):
    """The launches queue up behind a kernel that spins, since a busy host can be slower than the graph."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    for doublings in count():
        torch.cuda._sleep(SPIN_CYCLES << doublings)
        start.record()
        for _ in range(LAUNCHES):
            program.cu.cuGraphLaunch(executable, program.streams[0])
        end.record()
        in_time = not start.query()
        end.synchronize()
        if in_time:
            return start.elapsed_time(end)


def shuffled(items):
    return random.sample(items, len(items))


def replay_ratios(program, graph, clocks):
    """The control, more executables of the plain graph, shows how far timings differ by chance."""
    cu, sides = program.cu, {"plain": [], "control": [], "replay": []}
    # In a fixed order, one of two sides with the same graph can be 2% slower every time.
    for name in shuffled([*sides] * COPIES):
        with inlane.graph_label("rewritten" if name == "replay" else "plain"):
            sides[name].append(cu.instantiate(graph))
    everyone = [one for side in sides.values() for one in side]
    ratios = {"control": {}, "replay": {}}
    for key, clock in clocks.items():
        rounds = [{one: clock(program, one) for one in shuffled(everyone)} for _ in range(1 + ROUNDS)][1:]
        times = {
            name: sum(statistics.median(row[one] for row in rounds) for one in side)
            for name, side in sides.items()
        }
        for name, by_clock in ratios.items():
            by_clock[key] = times[name] / times["plain"]
    for executable in everyone:
        cu.cuGraphExecDestroy(executable)
    return ratios


def measure(program, scripts):
    cu, rows, executables = program.cu, [], []
    for script in scripts:
        graph, steps = program.capture(script)
        predicted = inlane.read(graph)
        with inlane.graph_label("plain"):
            executables.append(cu.instantiate(graph))
        start = inlane.totals().lanes_after
        executables.append(cu.instantiate(graph))
        lanes_after = inlane.totals().lanes_after - start
        ratios = replay_ratios(program, graph, {"host": host_time, "gpu": gpu_time})
        for name, by_clock in ratios.items():
            if by_clock["gpu"] > SLOWER:
                by_clock |= replay_ratios(program, graph, {"again": gpu_time})[name]
        cu.cuGraphDestroy(graph)
        rows.append(
            {
                "nodes": len(steps),
                "width": predicted.width,
                "predicted": [predicted.lanes, lanes_after],
                "script": script_text(script),
                **ratios,
            }
        )
    traced = iter(traced_lanes(program, executables))
    for row in rows:
        row["traced"], kernels = zip(next(traced), next(traced), strict=True)
        assert kernels == (row["nodes"],) * 2, "the trace lacks a kernel"
    for executable in executables:
        cu.cuGraphExecDestroy(executable)
    return rows


def script_text(script):
    return " ".join(
        f"{line.stream}<{line.source}" if isinstance(line, Wait) else str(line.stream) for line in script
    )


def main(seed, size):
    random.seed(seed)
    torch.zeros(1, device="cuda")
    program, generator = Scripted(cuda.Cuda("cuda13")), random.Random(seed)
    torch.cuda.set_stream(torch.cuda.ExternalStream(program.streams[0]))
    scripts = [
        random_script(
            generator, generator.randint(12, 100), generator.randint(2, 8), ends=generator.random() < 0.75
        )
        for _ in range(size)
    ]
    layered = [
        layered_script(20, sides, pool, nested)
        for sides, pool in [(1, 1), (1, 4), (2, 2), (3, 3), (3, 7), (6, 6), (9, 9)]
        for nested in (0, 1)
    ]
    rows = [row for start in range(0, size, 100) for row in measure(program, scripts[start : start + 100])]
    print(json.dumps({"random": rows, "layered": measure(program, layered)}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
