"""What the preload costs the host, against no preload. Needs a GPU and PyTorch.

python tests/benchmarks/overhead.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import torch

import inlane

ROUNDS = 2


def least_time(action, times, repeats):
    """In microseconds. The least is the steadiest figure between processes."""
    samples = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(times):
            action()
        samples.append((time.perf_counter() - start) / times * 1e6)
    return min(samples)


def measure():
    x, main, side = torch.ones(64, device="cuda"), torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.set_stream(main)
    pool, graphs = torch.cuda.graph_pool_handle(), []

    def forked():
        y = x
        for _ in range(200):
            side.wait_stream(main)
            with torch.cuda.stream(side):
                a = y.sin()
            b = y.cos().neg()
            main.wait_stream(side)
            y = a + b

    def capture(step):
        graphs.append(torch.cuda.CUDAGraph())
        graphs[-1].capture_begin(pool)
        step()
        graphs[-1].capture_end()

    forked()
    return {
        "eager operation, in place": least_time(x.neg_, 200, 200),
        "eager operation with a new tensor": least_time(x.neg, 200, 200),
        "capture and instantiate 800 forked nodes": least_time(lambda: capture(forked), 1, 6),
        "capture and instantiate a chain of 8": least_time(
            lambda: capture(lambda: [x.neg() for _ in range(8)]), 50, 6
        ),
        "launch that chain": least_time(graphs[-1].replay, 20, 200),
    }


def compare():
    with tempfile.TemporaryDirectory() as out:
        preload = {"LD_PRELOAD": str(inlane.lib_path()), "INLANE_LOG": "off"}
        modes = {
            "no preload": {},
            "default": preload,
            "--out --strict": preload | {"INLANE_OUT": out, "INLANE_STRICT": "1"},
        }
        runs = {mode: [] for mode in modes}
        for _ in range(ROUNDS):
            for mode, variables in modes.items():
                runs[mode].append(
                    json.loads(
                        subprocess.check_output(
                            [sys.executable, __file__, "measure"], env=os.environ | variables
                        )
                    )
                )
    print(f"{torch.cuda.get_device_name():42}{'us':>10}", *(f"{mode:>16}" for mode in list(modes)[1:]))
    for name in runs["no preload"][0]:
        plain, *others = (min(run[name] for run in runs[mode]) for mode in modes)
        print(f"{name:42}{plain:10.2f}", *(f"{other / plain:16.2f}" for other in others))


if __name__ == "__main__":
    print(json.dumps(measure())) if sys.argv[1:] == ["measure"] else compare()
