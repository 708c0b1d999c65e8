"""Tells the library what the schemas of PyTorch's custom operators say about the nodes that they capture."""

# ruff: noqa: ANN401 (PyTorch is optional, so its types are not known)

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple

from inlane._live.c_api import Api, Tensor

Call = Callable[..., object]
# Returns operators, each with the variable through which a closure calls it without PyTorch's dispatcher.
Shortcuts = Callable[[], Iterable[tuple[Any, CellType]]]


class _Schema(NamedTuple):
    name: bytes
    arguments: dict[str, bool]  # in order, whether each may be written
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
    arguments = {one.name: bool(one.alias_info and one.alias_info.is_write) for one in schema.arguments}
    return _Schema(schema.name.encode(), arguments, [not one.alias_info for one in schema.returns])


def _extent(tensor: Any) -> int:
    """Its size in bytes, or 0 unless its elements fill one range with no gap."""
    if not tensor.is_contiguous():
        elements = 1
        for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
            if size != 1 and stride != elements:
                return 0
            elements *= size
    return int(tensor.nbytes)


def _ranges_in(value: object) -> Iterator[tuple[int, int]]:
    import torch

    for one in value if isinstance(value, list | tuple) else (value,):
        # A subclass that dispatches in Python, such as a fake tensor, has no memory of its own.
        if isinstance(one, torch.Tensor) and not one._python_dispatch and one.numel():
            # data_ptr() would give a copy-on-write tensor its own copy.
            yield torch._C._data_address(one) + one.storage_offset() * one.element_size(), _extent(one)


def _tensors_of(schema: _Schema, arguments: dict[str, object], result: Any) -> list[Tensor]:
    tensors = [
        Tensor(*where, schema.arguments[name])
        for name, value in arguments.items()
        for where in _ranges_in(value)
    ]
    given = {tensor.address for tensor in tensors}
    # PyTorch marks every tensor of an operator whose author did not say which ones it writes.
    if len(given) > 1 and all(tensor.written for tensor in tensors):
        tensors = []
    for is_new, value in zip(schema.results, result if len(schema.results) > 1 else [result], strict=False):
        tensors += (Tensor(*where, True) for where in _ranges_in(value) if is_new and where[0] not in given)
    return tensors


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

        self._api, self._shortcuts = api, shortcuts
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
        import torch

        # Neither __torch_function__ nor torch.jit.trace may see inlane's questions. A tensor that cannot
        # answer them, such as a sparse one, only leaves the call unexplained.
        with suppress(Exception), torch._C.DisableTorchFunction():
            if not torch._C._is_tracing() and (schema := _schema_of(_overload_of(operator))):
                named = dict(zip(schema.arguments, arguments, strict=False)) | options
                tensors = _tensors_of(schema, named, result)
                self._api.explain_operator(
                    since, schema.name, (Tensor * len(tensors))(*tensors), len(tensors)
                )

    def _following(self, call: Call, operator: Any = None) -> Call:
        """Without `operator`, `call` is a method whose first argument is the operator."""
        captured_nodes, explain, is_tracing = self._api.captured_nodes, self._explain, self._is_tracing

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
        import torch

        with ExitStack() as stack:
            for kind in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
                self._replace(stack, kind, "__call__")
            for operator, variable in self._shortcuts():
                self._replace(stack, variable, "cell_contents", operator)
            return stack.pop_all()
