"""libinlane.so: where it is, and the copy that is loaded into this process, through its C interface."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

_API_VERSION = 1


class NotPreloadedError(RuntimeError):
    """The call needs libinlane.so in this process."""


@dataclass(frozen=True)
class Totals:
    """Sums over the graphs that this process has instantiated. Lanes are predicted."""

    seen: int
    rewritten: int
    passed_through: int
    lanes_before: int
    lanes_after: int


class _CTotals(ctypes.Structure):
    _fields_ = [(field.name, ctypes.c_uint64) for field in fields(Totals)]


class _CApi(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("release", ctypes.c_char_p),
        ("totals", ctypes.CFUNCTYPE(_CTotals)),
        ("set_graph_label", ctypes.CFUNCTYPE(None, ctypes.c_char_p)),
        ("graph_label", ctypes.CFUNCTYPE(ctypes.c_char_p)),
    )


@cache
def _api() -> _CApi | None:
    find = getattr(ctypes.CDLL(None), "inlane_api", None)
    if find is None:
        return None
    find.restype = ctypes.POINTER(_CApi)
    api = find(_API_VERSION)
    return api.contents if api else None


def lib_path() -> Path:
    """The path of libinlane.so, for LD_PRELOAD."""
    return Path(__file__).absolute().with_name("libinlane.so")


def is_preloaded() -> bool:
    """Whether libinlane.so is loaded into this process."""
    return _api() is not None


def totals() -> Totals:
    """What the preloaded library has done so far. Raises NotPreloadedError without it."""
    api = _api()
    if api is None:
        raise NotPreloadedError("libinlane.so is not loaded; start the program with `inlane run -- COMMAND`")
    raw = api.totals()
    return Totals(*(getattr(raw, field.name) for field in fields(Totals)))


@contextmanager
def graph_label(label: str) -> Iterator[None]:
    """Names the graphs that this thread captures inside the block. Without the preload it does nothing."""
    api = _api()
    if api is None:
        yield
        return
    outer = api.graph_label()
    api.set_graph_label(label.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        api.set_graph_label(outer)
