"""Tells the library what the schemas of PyTorch's custom operators say about the nodes that they capture."""

# ruff: noqa: ANN401 (PyTorch is optional, so its types are not known)

import functools
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import compress, starmap
from types import CellType
from typing import Any, NamedTuple

from inlane._live.c_api import Api, Tensor

Call = Callable[..., object]
# Returns operators, each with the variable through which a closure calls it without PyTorch's dispatcher.
Shortcuts = Callable[[], Iterable[tuple[Any, CellType]]]
_Range = tuple[int, int, bool]  # the fields of a Tensor

# A server explains tens of thousands of calls, and ctypes would take longer to make their structs.
# "0P" pads the end as C does.
_pack = struct.Struct("".join(field[1]._type_ for field in Tensor._fields_) + "0P").pack
_NEVER_TENSORS = ("BoolType", "FloatType", "IntType", "StringType", "SymIntType")


class _Schema(NamedTuple):
    name: bytes
    # The position and name of each argument that may hold tensors, and whether they may be written.
    tensors: list[tuple[int, str, bool]]
    results: list[bool]  # whether each is a new tensor


def _overload_of(operator: Any) -> Any:
    """None if the call leaves it to PyTorch to choose among several."""
    if not hasattr(type(operator), "overloads"):
        return operator
    first, *others = operator.overloads()
    return None if others else getattr(operator, first)


@functools.cache
def _schema_of(overload: Any) -> _Schema | None:
    """None for a built-in operator, which the library knows from the native stack."""
    if overload is None or (schema := overload._schema).name.startswith("aten::"):
        return None
    tensors = [
        (position, one.name, bool(one.alias_info and one.alias_info.is_write))
        for position, one in enumerate(schema.arguments)
        if one.type.kind() not in _NEVER_TENSORS
    ]
    return _Schema(schema.name.encode(), tensors, [not one.alias_info for one in schema.returns])


def _has_gaps(tensor: Any) -> bool:
    elements = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size != 1 and stride != elements:
            return True
        elements *= size
    return False


def _add_ranges(torch: Any, value: object, is_written: bool, ranges: list[_Range]) -> None:
    """A tensor whose elements do not fill one range gets a size of 0."""
    if isinstance(value, torch.Tensor):
        # A subclass that dispatches in Python, such as a fake tensor, has no memory of its own.
        if not value._python_dispatch and (size := value.nbytes):
            # data_ptr() would give a copy-on-write tensor its own copy.
            address = torch._C._data_address(value)
            if offset := value.storage_offset():
                address += offset * value.element_size()
            ranges.append((address, size if value.is_contiguous() or not _has_gaps(value) else 0, is_written))
    elif isinstance(value, (list, tuple)):
        for one in value:
            _add_ranges(torch, one, is_written, ranges)


def _ranges_of(
    torch: Any, schema: _Schema, arguments: tuple[object, ...], options: dict[str, object], result: Any
) -> list[_Range]:
    ranges: list[_Range] = []
    for position, name, is_written in schema.tensors:
        value = arguments[position] if position < len(arguments) else options.get(name)
        _add_ranges(torch, value, is_written, ranges)
    given = {address for address, _, _ in ranges}
    # PyTorch marks every tensor of an operator whose author did not say which ones it writes.
    if len(given) > 1 and all(is_written for _, _, is_written in ranges):
        ranges = []
    if schema.results:
        new: list[_Range] = []
        results = result if len(schema.results) > 1 else [result]
        _add_ranges(torch, list(compress(results, schema.results)), True, new)
        ranges += [one for one in new if one[0] not in given]
    return ranges


@dataclass
class _Replaced:
    call: Call
    followed: Call
    users: int = 0  # blocks may overlap, and end in any order


_replaced: dict[int, _Replaced] = {}  # by the id of the class or variable that holds the call
_lock = threading.Lock()


def _release(owner: object, name: str) -> None:
    with _lock:
        replaced = _replaced[id(owner)]
        replaced.users -= 1
        if not replaced.users:
            del _replaced[id(owner)]
            if getattr(owner, name) is replaced.followed:  # or else the program has replaced it since
                setattr(owner, name, replaced.call)


class Operators:
    """Follows the calls of custom operators while it is installed. No call takes another path."""

    def __init__(self, api: Api, shortcuts: Shortcuts) -> None:
        import torch._dynamo

        self._torch, self._shortcuts = torch, shortcuts
        self._captured_nodes, self._explain_operator = api.captured_nodes, api.explain_operator
        self._is_tracing = torch.compiler.is_dynamo_compiling
        # After a graph break, torch.compile compiles each function that is called and does not say otherwise.
        self._explain = torch.compiler.disable(self._explain_call)
        torch._dynamo.eval_frame.skip_code(self._following(print).__code__)

    def _explain_call(
        self,
        since: int,
        operator: Any,
        arguments: tuple[object, ...],
        options: dict[str, object],
        result: Any,
    ) -> None:
        torch = self._torch
        # Neither __torch_function__ nor torch.jit.trace may see inlane's questions. A tensor that cannot
        # answer them, such as a sparse one, only leaves the call unexplained.
        with suppress(Exception), torch._C.DisableTorchFunction():
            if not torch._C._is_tracing() and (schema := _schema_of(_overload_of(operator))):
                ranges = _ranges_of(torch, schema, arguments, options, result)
                self._explain_operator(since, schema.name, b"".join(starmap(_pack, ranges)), len(ranges))

    def _following(self, call: Call, operator: Any = None) -> Call:
        """Without `operator`, `call` is a method whose first argument is the operator."""
        captured_nodes, explain, is_tracing = self._captured_nodes, self._explain, self._is_tracing

        @functools.wraps(call)
        def followed(*arguments: object, **options: object) -> object:
            if is_tracing():
                return call(*arguments, **options)
            before = captured_nodes()
            result = call(*arguments, **options)
            if captured_nodes() != before:
                everything = arguments if operator is None else (operator, *arguments)
                explain(before, everything[0], everything[1:], options, result)
            return result

        return followed

    def _replace(self, stack: ExitStack, owner: object, name: str, operator: Any = None) -> None:
        with _lock:
            if id(owner) not in _replaced:
                call = getattr(owner, name)
                _replaced[id(owner)] = _Replaced(call, self._following(call, operator))
                setattr(owner, name, _replaced[id(owner)].followed)
            _replaced[id(owner)].users += 1
        stack.callback(_release, owner, name)

    def install(self) -> ExitStack:
        """The result leaves PyTorch as it was, by `close()` or as a context manager."""
        with ExitStack() as stack:
            for kind in (self._torch._ops.OpOverload, self._torch._ops.OpOverloadPacket):
                self._replace(stack, kind, "__call__")
            for operator, variable in self._shortcuts():
                self._replace(stack, variable, "cell_contents", operator)
            return stack.pop_all()
