"""The plugins for SGLang and vLLM.

Both servers load every installed plugin, so these do nothing unless the library is preloaded or INLANE_ENABLE
is set. Whatever goes wrong here costs a label, never the server.
"""

import functools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from inlane._live import launch
from inlane._live.labels import label_modules
from inlane._live.library import graph_label, is_on, is_preloaded, lib_path, preloaded_api

_log = logging.getLogger("inlane")

_SGLANG_BACKENDS = (
    "full_cuda_graph_backend.FullCudaGraphBackend",
    "breakable_cuda_graph_backend.BreakableCudaGraphBackend",
    "tc_piecewise_cuda_graph_backend.TcPiecewiseCudaGraphBackend",
)
_MOST_FRAMES = 6


@functools.cache
def _warn_once(message: str) -> None:
    _log.warning("inlane: %s", message)


@contextmanager
def _guarded(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _warn_once(f"could not {what} ({type(error).__name__}: {error}). The server goes on.")


def _is_wanted() -> bool:
    return (is_preloaded() or is_on("INLANE_ENABLE")) and not is_on("INLANE_DISABLE")


def _preload_into_workers() -> None:
    if lib_path().name not in os.environ.get("LD_PRELOAD", ""):
        wanted = launch.with_preload(os.environ)
        os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})


def _name_capture(stack: ExitStack, name: Callable[[], str]) -> None:
    api = preloaded_api()
    if api is None:
        _warn_once(
            f"process {os.getpid()} captures graphs without the library, since it was forked or started "
            "elsewhere. Start the server, or each Ray node, with `inlane run -- COMMAND` or with "
            f"LD_PRELOAD={lib_path()}"
        )
        return
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        api.set_rank(distributed.get_rank())
    if text := name():
        stack.enter_context(graph_label(text))


def _sglang_label(backend: object, shape: Any) -> str:  # noqa: ANN401
    runner = getattr(
        backend, "_cuda_graph_runner", None
    )  # the piecewise backend keeps none, and only prefills
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]*", type(runner).__name__.replace("CudaGraphRunner", ""))
    phase = "-".join(words).lower() if runner else "prefill"
    if (
        phase == "decode"
        and getattr(getattr(runner, "capture_forward_mode", None), "name", "") == "TARGET_VERIFY"
    ):
        phase = "verify"
    variants = [str(value) for key, value in vars(shape).items() if key != "size" and value is not None]
    return " ".join([phase, f"{'tokens' if phase == 'prefill' else 'bs'}={shape.size}", *variants])


def _around_sglang_capture(
    capture: Callable[..., object], backend: object, *arguments: object, **options: object
) -> object:
    with ExitStack() as stack:
        with _guarded("name a graph of SGLang's"):
            _name_capture(
                stack, lambda: _sglang_label(backend, arguments[0] if arguments else options["shape_key"])
            )
            runner = getattr(backend, "_cuda_graph_runner", None)
            model = getattr(getattr(runner, "model_runner", None), "model", None)
            # Hooks would make torch.compile compile again.
            if (
                model is not None
                and is_preloaded()
                and os.environ.get("INLANE_OUT")
                and not getattr(runner, "enable_torch_compile", False)
            ):
                stack.enter_context(label_modules(model))
        return capture(backend, *arguments, **options)


def sglang_plugin() -> None:
    """The entry point in `sglang.srt.plugins`. SGLang spawns its workers, so they inherit LD_PRELOAD."""
    if not _is_wanted():
        return
    with _guarded("set up its SGLang plugin"):
        _preload_into_workers()
        from sglang.srt.plugins.hook_registry import HookRegistry, HookType

        for backend in _SGLANG_BACKENDS:
            target = f"sglang.srt.model_executor.runner_backend.{backend}.capture_one"
            HookRegistry.register(target, _around_sglang_capture, HookType.AROUND)


def _vllm_label() -> str:
    """From the caller's variables, since vLLM has no hook around a capture, and its replay path is hot."""
    frame = sys._getframe(1)
    while frame.f_back and not frame.f_globals.get("__name__", "").startswith("vllm."):
        frame = frame.f_back
    for _ in range(_MOST_FRAMES):
        variables = frame.f_locals
        if batch := variables.get("batch_descriptor") or variables.get("desc"):
            mode = getattr(batch, "cg_mode", None) or variables.get("cudagraph_runtime_mode")
            uniform = getattr(batch, "uniform", False) or getattr(batch, "uniform_token_count", None)
            phase = (
                "decode" if uniform else "piecewise" if getattr(mode, "name", "") == "PIECEWISE" else "mixed"
            )
            requests = f" bs={batch.num_reqs}" if getattr(batch, "num_reqs", None) else ""
            return f"{phase}{requests} tokens={batch.num_tokens}"
        frame = frame.f_back or frame
    return ""


def vllm_plugin() -> None:
    """The entry point in `vllm.general_plugins`, which is called in every process, perhaps repeatedly."""
    if not _is_wanted():
        return
    with _guarded("set up its vLLM plugin"):
        _preload_into_workers()
        if not is_preloaded() and os.environ.get("VLLM_WORKER_MULTIPROC_METHOD") != "spawn":
            _warn_once(
                "vLLM may fork its workers, and a forked process cannot gain the library. Start it with "
                "`inlane run -- COMMAND`, or set VLLM_WORKER_MULTIPROC_METHOD=spawn"
            )
        import torch

        begin = torch.cuda.CUDAGraph.capture_begin
        if getattr(begin, "names_graphs", False):
            return

        @functools.wraps(begin)
        def capture_begin(*arguments: object, **options: object) -> object:
            with ExitStack() as stack:
                with _guarded("name a graph of vLLM's"):
                    _name_capture(stack, _vllm_label)
                return begin(*arguments, **options)

        vars(capture_begin)["names_graphs"] = True
        torch.cuda.CUDAGraph.capture_begin = capture_begin
