"""What users can tell the preloaded library about their buffers and kernels."""

from collections.abc import Iterable
from ctypes import c_uint32

from inlane._live import c_api
from inlane._live.buffers import range_of
from inlane._live.library import api_or_warning


def declare_scratch(buffer: object) -> None:
    """Says that a stray which writes the buffer belongs in the graph. This ends when the buffer is freed.

    `buffer` is a tensor, a CUDA array or (address, size). Without the preload this only warns.
    """
    address, size = range_of(buffer)
    if api := api_or_warning("inlane.declare_scratch", stacklevel=3):
        c_api.check(api.declare_scratch(address, size))


def _arguments(positions: Iterable[int]) -> c_api.Arguments:
    items = list(positions)
    if not all(isinstance(item, int) and 0 <= item < 2**32 for item in items):
        raise ValueError(f"arguments are given by position, counted from 0, not as {items}")
    return c_api.Arguments((c_uint32 * len(items))(*items), len(items))


def declare_kernel(
    name: str, *, reads: Iterable[int] = (), writes: Iterable[int] = (), scratch: bool | Iterable[int] = False
) -> None:
    """Says which arguments of the kernels that match `name`, a shell-style pattern, are read and written.

    `scratch` lists those that are scratch buffers, or is True for all that the kernel may write. Without the
    preload this only warns.
    """
    listed = () if isinstance(scratch, bool) else scratch
    kernel = c_api.Kernel(
        name.encode(), _arguments(reads), _arguments(writes), _arguments(listed), scratch is True
    )
    if api := api_or_warning("inlane.declare_kernel", stacklevel=3):
        c_api.check(api.declare_kernel(kernel))
