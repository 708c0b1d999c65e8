"""A worker for the benchmark: reads the name of a measurement from each line, and answers in microseconds."""

import statistics
import sys
import time

import torch

x, main, side = torch.ones(64, device="cuda"), torch.cuda.Stream(), torch.cuda.Stream()
torch.cuda.set_stream(main)
pool = torch.cuda.graph_pool_handle()


def median_time(action, times, samples):
    def sample():
        torch.cuda.synchronize()
        start = time.perf_counter()
        results = [action() for _ in range(times)]
        elapsed = time.perf_counter() - start
        results.clear()
        return elapsed / times * 1e6

    return statistics.median(sample() for _ in range(samples))


def forked():
    y = x
    for _ in range(200):
        side.wait_stream(main)
        with torch.cuda.stream(side):
            a = y.sin()
        b = y.cos().neg()
        main.wait_stream(side)
        y = a + b


def chain():
    y = x
    for _ in range(8):
        y = y.neg()


def new_tensor():
    x.neg()


def capture(step):
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool)
    step()
    graph.capture_end()
    return graph


forked()
chains = [capture(chain)]  # They stay alive, as in a server, and each round adds 100.
MEASUREMENTS = {
    "eager operation, in place": lambda: median_time(x.neg_, 100, 15),
    "eager operation with a new tensor": lambda: median_time(new_tensor, 100, 15),
    "capture and instantiate 800 forked nodes": lambda: median_time(lambda: capture(forked), 1, 1),
    "the same for each of 2,000 chains of 8": lambda: median_time(
        lambda: chains.append(capture(chain)), 100, 1
    ),
}
print("ready", flush=True)
for line in sys.stdin:
    print(MEASUREMENTS[line.strip()](), flush=True)
