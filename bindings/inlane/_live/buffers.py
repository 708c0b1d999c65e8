"""Device buffers as users have them, as addresses and sizes."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

Range = tuple[int, int]


def _extent(shape: Iterable[int], strides: Iterable[int], item_size: int) -> int:
    spans = [(length - 1) * stride if length else None for length, stride in zip(shape, strides, strict=True)]
    if any(span is not None and span < 0 for span in spans):
        raise ValueError("a buffer must not have negative strides")
    return 0 if None in spans else sum(filter(None, spans)) + item_size


def _is_range(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and all(isinstance(item, int) for item in value)


def range_of(buffer: Any) -> Range:  # noqa: ANN401
    """From the first element to the last, with any gaps between."""
    if _is_range(buffer):
        if min(buffer) < 0:
            raise ValueError(f"{buffer} is not an address and a size")
        return buffer[0], buffer[1]
    if hasattr(buffer, "data_ptr"):
        item_size = buffer.element_size()
        return buffer.data_ptr(), _extent(buffer.shape, (s * item_size for s in buffer.stride()), item_size)
    if array := getattr(buffer, "__cuda_array_interface__", None):
        item_size, shape = int(array["typestr"][2:]), array["shape"]
        if array.get("strides"):
            return array["data"][0], _extent(shape, array["strides"], item_size)
        return array["data"][0], item_size * math.prod(shape)
    raise TypeError(f"expected a tensor, a CUDA array or (address, size), not {type(buffer).__name__}")


def flatten(buffers: Any) -> list[Any]:  # noqa: ANN401
    """One buffer, or lists, tuples and dictionaries of them. None is skipped, as in a model's outputs."""
    if isinstance(buffers, Mapping):
        buffers = list(buffers.values())
    if isinstance(buffers, list | tuple) and not _is_range(buffers):
        return [buffer for item in buffers for buffer in flatten(item)]
    return [] if buffers is None else [buffers]
