"""Prints each figure of docs/performance.md beside its baseline. All but `passes` need a GPU.

PYTHONPATH=tests python -m benchmarks [PART...]
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from benchmarks.workers import SLOWER, Workers
from support.processes import BUILT, TESTS, has_gpu, run

HERE = Path(__file__).parent
COPIES = 5
MEMSET_KERNEL = {"preload": True, "INLANE_PASSES": "+memset-kernel"}


def table(title, *rows):
    print(f"\n{title}")
    width = max(len(row[0]) for row in rows)
    for name, *cells in rows:
        print(f"  {name:{width}}", *(f"{cell:>16}" for cell in cells), flush=True)


def lanes(options):
    command = [sys.executable, HERE / "random_lanes.py", options.seed, 500]
    output = run(command, driver="real", preload=True, INLANE_SKIP="plain").stdout
    if options.keep:
        options.keep.write_text(output)
    for name, rows in json.loads(output).items():
        widths = sum(row["width"] for row in rows)

        def column(side, timing, rows=rows, widths=widths):
            traced, ratios = [row["traced"][side] for row in rows], [row[timing]["gpu"] for row in rows]
            return [
                f"{sum(traced)} = {sum(traced) / widths:.3f}x",
                sum(row["traced"][side] == row["width"] for row in rows),
                sum(row["traced"][side] > row["traced"][0] for row in rows),
                sum(row["traced"][side] == row["predicted"][side] for row in rows),
                *(f"{summary(ratios):.3f}" for summary in (statistics.median, max)),
                sum(ratio > SLOWER for ratio in ratios),
                sum(row[timing].get("again", 0) > SLOWER for row in rows),
                sum(row[timing]["host"] > SLOWER for row in rows),
            ]

        names = [
            "traced lanes",
            "graphs at their width",
            "graphs with more lanes",
            "counts that the model predicts",
        ]
        names += ["replay time, median", "replay time, worst", "graphs over 2% slower"]
        names += ["  and so again, instantiated anew", "  or by the host's clock"]
        table(
            f"{len(rows)} {name} captures, whose widths total {widths}",
            ["", "untouched", "with inlane"],
            *zip(names, column(0, "control"), column(1, "replay"), strict=True),
        )


def memsets(_):
    modes = {"no preload": {}, "memset-kernel": MEMSET_KERNEL}
    rows = []
    with Workers([BUILT / "driver_costs"], modes, COPIES) as workers:
        for what, rounds in [("launch", 5), ("launch by turns", 5), ("replay", 1)]:
            jobs = [
                ("no preload", f"{what} with kernels"),
                ("no preload", f"{what} with kernels, ratio"),
                *((mode, f"{what} with memsets, ratio") for mode in modes),
            ]
            kernels, *ratios = workers.medians(jobs, rounds)
            rows.append([what, f"{kernels:.2f}", *(f"{ratio:.3f}" for ratio in ratios)])
    table("40 memsets among 800 kernels", ["", "as kernels (us)", "control", *modes], *rows)


def costs(title, command, rounds, measure):
    with tempfile.TemporaryDirectory() as out:
        modes = {
            "no preload": {},
            "control": {},
            "default": {"preload": True},
            "--out --strict": {"preload": True, "INLANE_OUT": out, "INLANE_STRICT": 1},
        }
        first, *light, heavy = modes
        rows = []
        with Workers(command, modes, COPIES) as workers:
            for name, count in rounds.items():
                plain, *ratios = measure(workers, name, [first, *light], count)
                ratios += measure(workers, name, [first, heavy], 2)[1:]
                rows.append([name, f"{plain:.2f}", *(f"{ratio:.3f}" for ratio in ratios)])
    table(title, ["", "no preload (us)", *light, heavy], *rows)


def within_processes(workers, name, modes, rounds):
    return workers.medians([(modes[0], name), *((mode, f"{name}, ratio") for mode in modes[1:])], rounds)


def between_processes(workers, name, modes, rounds):
    return workers.compare([(mode, name) for mode in modes], rounds)


def driver(_):
    names = [
        "launch a kernel",
        "launch a chain of 100",
        "launch 800 forked nodes",
        "launch them by turns",
        "update 800 forked nodes",
        "update them between replays",
        "update them with nothing new",
        "update 800 nodes whose edges changed",
    ]
    costs("Host time on the Driver API", [BUILT / "driver_costs"], dict.fromkeys(names, 7), within_processes)


def pytorch(_):
    rounds = {
        "eager operation, in place": 30,
        "eager operation with a new tensor": 30,
        "capture and instantiate 800 forked nodes": 30,
        "the same for each of 2,000 chains of 8": 20,
    }
    costs("Host time in PyTorch", [sys.executable, HERE / "torch_costs.py"], rounds, between_processes)


def passes(_):
    command = [BUILT / "pass_benchmark", "--benchmark_filter=default_passes", "--benchmark_format=json"]
    results = json.loads(run(command, driver=None).stdout)["benchmarks"]
    rows = []
    for shape in ("layered", "irregular"):
        for what, suffix, key in [
            ("ms", "", "real_time"),
            ("ms, warm", "_warm", "real_time"),
            ("MiB", "", "MiB"),
        ]:
            values = [result[key] for result in results if f"/{shape}{suffix}/" in result["name"]]
            rows.append(
                [f"{shape}, {what}", *(f"{value:.2f}" for value in values), f"{values[2] / values[1]:.1f}x"]
            )
    table("The default passes on the CPU", ["nodes", "1,000", "10,000", "100,000", "last step"], *rows)


def differential(options):
    def outputs(variables):
        command = [sys.executable, TESTS / "stress" / "programs" / "differential.py"]
        starts = [options.seed + options.programs * job // options.jobs for job in range(options.jobs + 1)]
        with ThreadPoolExecutor(options.jobs) as pool:
            results = pool.map(
                lambda ends: run([*command, ends[0], ends[1] - ends[0]], driver="real", **variables),
                pairwise(starts),
            )
        return [line for result in results for line in result.stdout.splitlines()]

    plain, rows = outputs({}), []
    for name, variables in [("default", {"preload": True}), ("memset-kernel", MEMSET_KERNEL)]:
        different = [pair for pair in zip(plain, outputs(variables), strict=True) if pair[0] != pair[1]]
        for pair in different[:5]:
            print(*pair, sep="\n")
        rows.append([name, len(plain), len(plain) - len(different)])
    table("Random programs, against no preload", ["", "programs", "identical"], *rows)


def cycles(options):
    rows = []
    for name, preload in [("no preload", False), ("default", True)]:
        heap = json.loads(run([BUILT / "cycles", 8, options.cycles], driver="real", preload=preload).stdout)
        rows.append([name, *(f"{size / 2**20:.2f}" for size in heap.values())])
    table(
        f"Heap in use (MiB) over {options.cycles} cycles on 8 threads",
        ["", "after a fifth", "at the end"],
        *rows,
    )


def main():
    parts = {part.__name__: part for part in (passes, lanes, memsets, driver, pytorch, differential, cycles)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all")
    parser.add_argument("--seed", type=int, default=2_000_000)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--cycles", type=int, default=100_000)
    parser.add_argument("--jobs", type=int, default=min(10, os.cpu_count()))
    parser.add_argument("--keep", type=Path, help="a file for each random capture's figures")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    for name in options.parts or parts:
        if name == "passes" or has_gpu():
            parts[name](options)
        else:
            print(f"\nSkipped {name}, which needs an NVIDIA GPU.")


main()
