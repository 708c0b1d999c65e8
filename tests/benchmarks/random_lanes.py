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
from pathlib import Path

import torch

import inlane
from support import cuda
from support.scripts import Launch, Scripted, Wait, random_script

COPIES, ROUNDS, LAUNCHES = 5, 5, 4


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
                time_of(program, executable, 1)
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    streams = defaultdict(list)
    for event in events:
        if event.get("cat") == "kernel":
            streams[event["args"]["correlation"]].append(event["args"]["stream"])
    assert len(streams) == len(executables), "the trace lacks a launch"
    return [(len(set(used)), len(used)) for _, used in sorted(streams.items())]


def time_of(program, executable, launches):
    start = time.perf_counter()
    for _ in range(launches):
        program.cu.cuGraphLaunch(executable, program.streams[0])
    program.cu.cuStreamSynchronize(program.streams[0])
    return time.perf_counter() - start


def replay_times(program, sides):
    """Each side is several executables of one graph, since even those differ by a few percent."""
    everyone = [one for copies in zip(*sides, strict=True) for one in copies]
    rounds = [{one: time_of(program, one, LAUNCHES) for one in everyone} for _ in range(1 + ROUNDS)][1:]
    return [statistics.mean(statistics.median(row[one] for row in rounds) for one in side) for side in sides]


def measure(program, scripts):
    """The control, more executables of the plain graph, shows how far timings differ by chance."""
    cu, rows, executables = program.cu, [], []
    for script in scripts:
        graph, steps = program.capture(script)
        predicted = inlane.read(graph)
        start = inlane.totals().lanes_after
        rewritten = [cu.instantiate(graph)]
        lanes_after = inlane.totals().lanes_after - start
        rewritten += [cu.instantiate(graph) for _ in range(COPIES - 1)]
        with inlane.graph_label("plain"):
            plain, control = ([cu.instantiate(graph) for _ in range(COPIES)] for _ in range(2))
        cu.cuGraphDestroy(graph)
        times = replay_times(program, [plain, control, rewritten])
        executables += [plain.pop(), rewritten.pop()]
        for executable in plain + control + rewritten:
            cu.cuGraphExecDestroy(executable)
        rows.append(
            {
                "nodes": len(steps),
                "width": predicted.width,
                "predicted": [predicted.lanes, lanes_after],
                "control": times[1] / times[0],
                "replay": times[2] / times[0],
                "script": script_text(script),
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


def main(seed, count):
    torch.zeros(1, device="cuda")
    program, generator = Scripted(cuda.Cuda("cuda13")), random.Random(seed)
    scripts = [
        random_script(
            generator, generator.randint(12, 100), generator.randint(2, 8), ends=generator.random() < 0.75
        )
        for _ in range(count)
    ]
    layered = [
        layered_script(20, sides, pool, nested)
        for sides, pool in [(1, 1), (1, 4), (2, 2), (3, 3), (3, 7), (6, 6), (9, 9)]
        for nested in (0, 1)
    ]
    rows = [row for start in range(0, count, 100) for row in measure(program, scripts[start : start + 100])]
    print(json.dumps({"random": rows, "layered": measure(program, layered)}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
