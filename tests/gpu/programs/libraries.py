"""Programs that put a library's kernels into early side work. Each prints a digest of its results."""

import hashlib
import os
import sys
import tempfile


def digest(arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def torch_layers(side_work, shape, dtype="bfloat16"):
    import torch

    x = torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))
    side = torch.cuda.Stream()

    def step():
        y = x
        for _ in range(6):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                extra = side_work(y)
            main = torch.sin(y) + 1
            torch.cuda.current_stream().wait_stream(side)
            y = torch.tanh(main + extra.to(main.dtype) / 8)
        return y

    step()
    graph, results = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        output = step()
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert output.isfinite().all()
        results.append(output.float().cpu().numpy())
    return results


def cublas():
    import torch

    weight = torch.randn(2048, 2048, device="cuda") / 45
    half, small, one = weight.bfloat16(), weight.to(torch.float8_e4m3fn), torch.ones((), device="cuda")

    def products(x):
        x = torch.nn.functional.linear(x @ half, half, half[0])
        x = torch._scaled_mm(x.to(small.dtype), small.t(), one, one, out_dtype=torch.float32)
        return x @ weight

    return [result for rows in (16, 2048) for result in torch_layers(products, (rows, 2048))]


def cudnn():
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    torch.backends.cudnn.deterministic = True
    block = (
        torch.nn.Sequential(torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.BatchNorm2d(64))
        .cuda()
        .half()
        .eval()
    )

    @torch.no_grad()
    def work(x):
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(block(x), x, x)

    return torch_layers(work, (2, 64, 64, 64), "float16")


def triton_kernels():
    import torch
    from triton_kernel import cube

    def work(x):
        y = torch.empty_like(x)
        cube[(x.numel() // 1024,)](x, y, BLOCK=1024)
        return y

    return torch_layers(work, (64, 1024), "float32")


def torch_compile():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.LayerNorm(512)).cuda()
    compiled = torch.compile(model, mode="reduce-overhead")
    with torch.no_grad():
        return [compiled(torch.randn(8, 256, device="cuda")).cpu().numpy() for _ in range(5)]


def nccl():
    import torch
    import torch.distributed as dist

    with tempfile.TemporaryDirectory() as folder:
        os.environ["NCCL_SOCKET_IFNAME"] = "lo"
        dist.init_process_group(
            "nccl", f"file://{folder}/store", rank=0, world_size=1, device_id=torch.device(0)
        )

        def collectives(x):
            total, gathered = x * 2, torch.empty_like(x)
            dist.all_reduce(
                total, dist._make_nccl_premul_sum(0.5)
            )  # with one rank, a plain sum launches nothing
            dist.all_gather_into_tensor(gathered, total)
            return gathered

        results = torch_layers(collectives, (64, 1024), "float32")
        dist.destroy_process_group()  # waits for every graph to release NCCL's user objects
    return results


def cupy_streams():
    import cupy

    x = cupy.arange(4096, dtype="float32")
    y, extra = cupy.empty_like(x), cupy.empty_like(x)
    main, side = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)

    def step():
        for _ in range(6):
            side.wait_event(main.record())
            with side:
                cupy.cos(x, out=extra)
            cupy.sin(x, out=y)
            main.wait_event(side.record())
            cupy.add(y, extra, out=x)

    cupy.cuda.Device().synchronize()
    with main:
        step()
        main.begin_capture()
        step()
        graph = main.end_capture()
        for _ in range(3):
            graph.launch()
        return [x.get()]


def jax_jit():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_command_buffer_scheduling_mode=CONCURRENT"
    import jax
    import jax.numpy as jnp
    import numpy

    @jax.jit
    def step(x, weight):
        for _ in range(6):
            x = jnp.tanh(x @ weight) / jnp.linalg.norm(jnp.sort(x, axis=0) @ weight.T, axis=1, keepdims=True)
        return x

    keys = jax.random.split(jax.random.key(0), 5)
    weight = jax.random.normal(keys[0], (256, 256))
    inputs = [
        jax.random.normal(key, (64, 256)) for key in keys[1:]
    ]  # new addresses make JAX update its graph
    return [numpy.asarray(step(x, weight)) for x in inputs]


if __name__ == "__main__":
    case = sys.argv[1]
    if case not in ("cupy_streams", "jax_jit"):
        import torch

        torch.manual_seed(0)
    print("result:", digest(globals()[case]()))
