"""Loads a build of the kernels and calls its launchers. It needs no PyTorch."""

import ctypes
import math
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("DSV4_BUILD", SOURCE.parents[1] / "build" / "deepseek_v4")).absolute()
MOST_AXES = 4


class Array(NamedTuple):
    """Dense, row-major elements in the memory of the library's device."""

    type: str
    address: int
    shape: tuple[int, ...]


class Tiles(NamedTuple):
    """Sparse MLA's heads per block, slots per step, and KV tiles in shared memory."""

    heads: int
    slots: int
    stages: int
    specialized: bool = False  # Whether scoring and summing have warps of their own.

    def splits_to_fill(self, processors: int, tokens: int, heads: int, width: int) -> int:
        """The fewest splits that leave a block the fewest steps, with at most a block for each processor."""
        blocks = max(tokens * math.ceil(heads / self.heads), 1)
        steps = max(math.ceil(width / self.slots), 1)
        return math.ceil(steps / math.ceil(steps / max(processors // blocks, 1)))


Value = Array | tuple[int, ...] | int | float | str | None


class _Argument(ctypes.Structure):
    """The Argument of bindings/arguments.hpp."""

    _fields_ = (
        ("type", ctypes.c_char_p),
        ("data", ctypes.c_char_p),
        ("rank", ctypes.c_int64),
        ("integers", ctypes.c_int64 * MOST_AXES),
        ("number", ctypes.c_double),
    )


def _argument(name: str, value: Value) -> _Argument:
    match value:
        case Array(element, address, shape):
            return _Argument(element.encode(), address, len(shape), shape[:MOST_AXES])
        case tuple():
            return _Argument(b"tuple", None, len(value), tuple(value[:MOST_AXES]))
        case int():
            return _Argument(b"int", None, 0, (value,), value)
        case float():
            return _Argument(b"float", number=value)
        case str():
            return _Argument(b"str", value.encode())
        case None:
            return _Argument(b"none")
    raise TypeError(f"{name} is a {type(value).__name__}, which no launcher takes")


def _tiles(heads: str, slots: str, stages: str, specialized: str) -> Tiles:
    return Tiles(int(heads), int(slots), int(stages), specialized == "1")


class Library:
    """The launchers of kernels/kernels.hpp, by name."""

    def __init__(self, path: Path) -> None:
        self._c = ctypes.CDLL(str(path))
        self._c.dsv4_description.restype = self._c.dsv4_last_error.restype = ctypes.c_char_p
        self._c.dsv4_mhc_slices.argtypes = [ctypes.c_int64]
        self._c.dsv4_launch.argtypes = [ctypes.c_size_t, ctypes.c_void_p, ctypes.POINTER(_Argument)]
        facts: dict[str, list[list[str]]] = {"platform": [], "forward": [], "backward": [], "launcher": []}
        for key, *words in map(str.split, self._c.dsv4_description().decode().splitlines()):
            facts[key].append(words)
        [[self.platform, lanes, shared_budget, self.fp8_form]] = facts["platform"]
        self.lanes, self.shared_budget = int(lanes), int(shared_budget)
        self.forward_tiles = [_tiles(*words) for words in facts["forward"]]
        self.backward_tiles = [_tiles(*words) for words in facts["backward"]]
        self.parameters = {name: parameters for name, *parameters in facts["launcher"]}
        self._indices = {name: index for index, name in enumerate(self.parameters)}

    def launch(self, launcher: str, stream: int, /, *values: Value) -> None:
        """Raises ValueError for bad input, and RuntimeError for a failure of the device."""
        if launcher not in self.parameters:
            raise ValueError(f"there is no launcher {launcher}; choose from {', '.join(self.parameters)}")
        names = self.parameters[launcher]
        if len(values) != len(names):
            raise TypeError(f"{launcher} takes {', '.join(names)}, but got {len(values)} arguments")
        # The list keeps the strings alive that the array points to.
        arguments = list(map(_argument, names, values))
        array = (_Argument * len(names))(*arguments)
        self._checked(launcher, self._c.dsv4_launch(self._indices[launcher], stream, array))

    def mhc_slices(self, length: int) -> int:
        return self._checked("mhc_slices", self._c.dsv4_mhc_slices(length))

    def _checked(self, function: str, result: int) -> int:
        if result < 0:
            error = ValueError if result == -1 else RuntimeError
            raise error(f"{function}: {self._c.dsv4_last_error().decode()}")
        return result


@cache
def load(target: str) -> Library:
    """`target` is cuda, hip, cpu32 or cpu64."""
    path = BUILD / f"libdsv4_{target}.so"
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} does not exist. Name its folder in DSV4_BUILD, or build it:\n"
            f"  cmake -S {SOURCE} -B {BUILD} -DDSV4_PLATFORMS={target.rstrip('2346')}\n"
            f"  cmake --build {BUILD}"
        )
    return Library(path)
