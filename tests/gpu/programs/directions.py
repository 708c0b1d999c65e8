"""One graph of cuBLAS products, a Triton kernel and a custom operator. Its nodes run one at a time."""

import torch
from torch.nn.functional import linear
from triton_kernel import cube

import inlane
from support.cuda import Cuda
from support.directions import compare_with_writes
from support.lab import main

torch.manual_seed(0)


def random(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, device="cuda").to(dtype)


@torch.library.custom_op("directions::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    """Its kernel takes its inputs in a struct."""
    return torch.cat([x, x], dim=1)


def products():
    """Each is a function, its first operand and the others."""
    found = [
        (linear, random(512, 256), random(8, 256)),
        (linear, random(512, 256), random(64, 256), random(64)),
        (linear, random(16, 16384), random(128, 16384)),  # long enough to be split along k
        (linear, random(64, 512)[:, :256], random(32, 256)),
    ]
    for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.complex64):
        found += [
            (torch.mm, random(48, 96, dtype=dtype), random(96, 80, dtype=dtype)),
            (torch.bmm, random(4, 48, 96, dtype=dtype), random(4, 96, 80, dtype=dtype)),
            (torch.mv, random(48, 96, dtype=dtype), random(96, dtype=dtype)),
        ]
    if torch.cuda.get_device_capability() >= (8, 9):
        left, right = (random(64, 128, dtype=torch.float8_e4m3fn) for _ in range(2))
        scales = (torch.ones((), device="cuda") for _ in range(2))
        found.append(
            (lambda *given: torch._scaled_mm(*given, out_dtype=torch.bfloat16), left, right.t(), *scales)
        )
    return found


def single_nodes():
    calls, x = products(), random(1024, dtype=torch.float32)

    def step():
        cubes = torch.empty_like(x)
        cube[(4,)](x, cubes, BLOCK=256)
        return [cubes, doubled(x.view(16, 64)), *(function(*operands) for function, *operands in calls)]

    expected = step()
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with inlane.label_modules(torch.nn.Identity()), torch.cuda.graph(graph):
        outputs = step()
    for output in outputs:
        output.fill_(1234)
    cu = Cuda()
    compared, wrong = compare_with_writes(cu, graph.raw_cuda_graph(), cu.stream())
    return {
        "compared": compared,
        "wrong": wrong,
        "same": all(map(torch.equal, outputs, expected)),
        "inputs": [first.data_ptr() for _, first, *_ in calls],
        "outputs": [output.data_ptr() for output in outputs[2:]],
    }


main(globals())
