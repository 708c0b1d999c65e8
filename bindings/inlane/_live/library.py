"""libinlane.so: where it is, and the copy that is loaded into this process, through its C interface."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from inlane._live import c_api

_HOW_TO_PRELOAD = "libinlane.so is not loaded; start the program with `inlane run -- COMMAND`"


class NotPreloadedError(RuntimeError):
    """The call needs libinlane.so in this process."""


class NotPreloadedWarning(UserWarning):
    """The call does nothing, since libinlane.so is not in this process."""


@dataclass(frozen=True)
class Totals:
    """Sums over the graphs that this process has instantiated. Lanes are predicted."""

    seen: int
    rewritten: int
    passed_through: int
    lanes_before: int
    lanes_after: int


@cache
def preloaded_api() -> c_api.Api | None:
    return c_api.api_of(None)


def api_or_warning(caller: str, stacklevel: int) -> c_api.Api | None:
    api = preloaded_api()
    if api is None:
        warnings.warn(
            f"{caller} does nothing here: {_HOW_TO_PRELOAD}", NotPreloadedWarning, stacklevel=stacklevel
        )
    return api


@cache
def any_api() -> c_api.Api:
    """For calls that need no interception. Loaded by hand, the library intercepts nothing."""
    api = preloaded_api() or c_api.api_of(str(lib_path()))
    if api is None:
        raise ValueError(f"{lib_path()} is from another release; reinstall inlane")
    return api


def handle_of(graph: object) -> int:
    if isinstance(graph, int):
        return graph
    if not hasattr(graph, "raw_cuda_graph"):
        raise TypeError(f"expected a torch.cuda.CUDAGraph or a graph's handle, not {type(graph).__name__}")
    try:
        return int(graph.raw_cuda_graph())
    except RuntimeError as error:
        raise ValueError(
            "PyTorch holds no graph; capture into torch.cuda.CUDAGraph(keep_graph=True)"
        ) from error


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")


def lib_path() -> Path:
    """The path of libinlane.so, for LD_PRELOAD."""
    return Path(__file__).absolute().parent.with_name("libinlane.so")


def is_preloaded() -> bool:
    """Whether libinlane.so is loaded into this process."""
    return preloaded_api() is not None


def totals() -> Totals:
    """What the preloaded library has done so far. Raises NotPreloadedError without it."""
    api = preloaded_api()
    if api is None:
        raise NotPreloadedError(_HOW_TO_PRELOAD)
    raw = api.totals()
    return Totals(*(getattr(raw, field.name) for field in fields(Totals)))


@contextmanager
def graph_label(label: str) -> Iterator[None]:
    """Names the graphs that this thread captures inside the block."""
    api = api_or_warning("inlane.graph_label", stacklevel=4)
    if api is None:
        yield
        return
    outer = api.graph_label()
    api.set_graph_label(label.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        api.set_graph_label(outer)
