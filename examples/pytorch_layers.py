"""A PyTorch step of 43 layers with three fork/joins each, one nested. It knows nothing of inlane.

python pytorch_layers.py                  # about 130 streams in the profiler's trace
inlane run -- python pytorch_layers.py    # 3
python pytorch_layers.py --order late     # 3, by recording side work right before its join
"""

import argparse
import hashlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

LAYERS = 43
WIDTH = 4096


class Model:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.input = torch.randn(4, WIDTH, device="cuda", dtype=torch.bfloat16)
        self.weights = [
            torch.randn(WIDTH, WIDTH, device="cuda", dtype=torch.bfloat16) / WIDTH**0.5 for _ in range(4)
        ]
        self.sides = [torch.cuda.Stream(), torch.cuda.Stream()]

    def overlap(
        self, x: torch.Tensor, side: int, early: bool, main_work: Callable[[], torch.Tensor]
    ) -> torch.Tensor:
        """Scales the main stream's result by a statistic of `x`, which a side stream computes meanwhile."""
        main, stream = torch.cuda.current_stream(), self.sides[side]

        def statistic() -> torch.Tensor:
            with torch.cuda.stream(stream):
                return torch.linalg.vector_norm(x, dim=1, keepdim=True)

        stream.wait_stream(main)
        if early:
            norm = statistic()
        y = main_work()
        if not early:
            norm = statistic()
        main.wait_stream(stream)
        return y / norm

    def layer(self, x: torch.Tensor, early: bool) -> torch.Tensor:
        first, second, third, fourth = self.weights

        def inner(x: torch.Tensor) -> torch.Tensor:
            y = x @ second
            return self.overlap(y, 1, early, lambda: y @ third) @ fourth

        x = x + 0.01
        y = self.overlap(x, 0, early, lambda: x @ first)
        return self.overlap(y, 0, early, lambda: inner(y))

    def step(self, early: bool) -> torch.Tensor:
        x = self.input
        for _ in range(LAYERS):
            x = self.layer(x, early)
        return x

    def capture(self, early: bool, keep_graph: bool = False) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
        self.step(early)
        graph = torch.cuda.CUDAGraph(keep_graph=keep_graph)
        with torch.cuda.graph(graph):
            output = self.step(early)
        return graph, output


def trace(graph: torch.cuda.CUDAGraph) -> dict[str, float]:
    """The streams of one replay, and the share of side kernels that run beside a main one."""
    graph.replay()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "trace.json"
        profile.export_chrome_trace(str(file))
        kernels = [
            event for event in json.loads(file.read_text())["traceEvents"] if event.get("cat") == "kernel"
        ]
    side = [k for k in kernels if "reduce_kernel" in k["name"]]
    main = [k for k in kernels if "reduce_kernel" not in k["name"]]
    overlapping = sum(
        any(s["ts"] < m["ts"] + m["dur"] and m["ts"] < s["ts"] + s["dur"] for m in main) for s in side
    )
    return {
        "kernels": len(kernels),
        "streams": len({k["args"]["stream"] for k in kernels}),
        "main_chain_streams": len({k["args"]["stream"] for k in main}),
        "side_overlap": overlapping / len(side),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--order", choices=["early", "late"], default="early")
    model = Model()
    graph, output = model.capture(parser.parse_args().order == "early")
    result = trace(graph)
    digest = hashlib.sha256(output.view(torch.uint8).cpu().numpy().tobytes()).hexdigest()
    print(json.dumps({**result, "finite": bool(output.isfinite().all()), "output": digest}))
