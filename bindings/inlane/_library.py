"""libinlane.so: where it is, and the copy that is loaded into this process, through its C interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

from inlane import _c_api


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


@cache
def preloaded_api() -> _c_api.Api | None:
    return _c_api.api_of(None)


def lib_path() -> Path:
    """The path of libinlane.so, for LD_PRELOAD."""
    return Path(__file__).absolute().with_name("libinlane.so")


def is_preloaded() -> bool:
    """Whether libinlane.so is loaded into this process."""
    return preloaded_api() is not None


def totals() -> Totals:
    """What the preloaded library has done so far. Raises NotPreloadedError without it."""
    api = preloaded_api()
    if api is None:
        raise NotPreloadedError("libinlane.so is not loaded; start the program with `inlane run -- COMMAND`")
    raw = api.totals()
    return Totals(*(getattr(raw, field.name) for field in fields(Totals)))


@contextmanager
def graph_label(label: str) -> Iterator[None]:
    """Names the graphs that this thread captures inside the block. Without the preload it does nothing."""
    api = preloaded_api()
    if api is None:
        yield
        return
    outer = api.graph_label()
    api.set_graph_label(label.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        api.set_graph_label(outer)
