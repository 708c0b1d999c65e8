"""The released plugin loaders of SGLang and vLLM, around workers that capture through the Driver API."""

import importlib
import multiprocessing
import os
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace

from support import cuda
from support.lab import main
from support.program import layered
from support.released import skip_initialisation

BACKENDS = "sglang.srt.model_executor.runner_backend"


def capture(*_):
    cu = cuda.Cuda("cuda13")
    program = layered(cu)
    executable, lanes = cu.counting_lanes(lambda: cu.instantiate(program.graph))
    program.check(executable)
    return lanes


def fake_module(name, **members):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(members)
    return module


def load_plugins(server):
    """Returns a function that captures as the server would. All that needs PyTorch is a double."""
    skip_initialisation(server)
    distributed = fake_module(
        "torch.distributed", is_available=lambda: True, is_initialized=lambda: True, get_rank=lambda: 3
    )
    if server == "sglang":
        skip_initialisation(BACKENDS)  # the other two backends then fail to import, which must cost nothing
        backend = type("FullCudaGraphBackend", (), {"capture_one": capture})
        fake_module(f"{BACKENDS}.full_cuda_graph_backend", FullCudaGraphBackend=backend)
        backend._cuda_graph_runner = type("EAGLEDraftCudaGraphRunner", (), {})()
        for name in ("breakable", "tc_piecewise"):
            fake_module(f"{BACKENDS}.{name}_cuda_graph_backend")
        importlib.import_module("sglang.srt.plugins").load_plugins()
        return lambda: backend().capture_one(SimpleNamespace(size=8, variant_label=None))
    graph = type("CUDAGraph", (), {"capture_begin": capture})
    fake_module(
        "torch",
        cuda=SimpleNamespace(CUDAGraph=graph),
        distributed=distributed,
        version=SimpleNamespace(cuda="13.0"),
    )
    plugins = importlib.import_module("vllm.plugins")
    for _ in range(2):
        plugins.plugins_loaded = False
        plugins.load_general_plugins()
    batch = SimpleNamespace(num_tokens=8, num_reqs=8, uniform=True)
    return lambda: eval(
        "(lambda batch_descriptor: graph().capture_begin())(batch)",
        {"__name__": "vllm.runner", "graph": graph, "batch": batch},
    )


def work(server, results):
    lanes = load_plugins(server)()
    loaded = Path("/proc/self/maps").read_text()
    results.put(
        {"lanes": lanes, "inlane": "libinlane.so" in loaded, "saver": "torch_memory_saver_hook" in loaded}
    )


def serve(server, method="spawn", saver=False):
    before = dict(os.environ)
    load_plugins(server)
    changed = sorted(name for name in os.environ if os.environ[name] != before.get(name))
    around = nullcontext()
    if saver:
        skip_initialisation("torch_memory_saver")
        around = importlib.import_module("torch_memory_saver.hooks.mode_preload").configure_subprocess()
    context = multiprocessing.get_context(method)
    results = context.SimpleQueue()
    with around:
        worker = context.Process(target=work, args=(server, results))
        worker.start()
    worker.join()
    assert worker.exitcode == 0
    return {**results.get(), "changed": changed}


if __name__ == "__main__":
    main(globals())
