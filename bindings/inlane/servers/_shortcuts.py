"""Finds the closures through which SGLang and vLLM call custom operators without PyTorch's dispatcher."""

import sys
from collections.abc import Iterator
from types import CellType, FunctionType, ModuleType

_PACKAGES = ("sglang.", "vllm.")
_LAZY = "CustomOpWrapper"  # SGLang's. It makes its closure at the first call.

_searched: set[str] = set()
_found: dict[int, object] = {}


def _is_shortcut(value: object) -> bool:
    return type(value) is FunctionType and {"op", "op_func"}.issubset(value.__code__.co_freevars)


def _search_new_modules() -> None:
    for name in sys.modules.keys() - _searched:
        _searched.add(name)
        if name.startswith(_PACKAGES) and type(module := sys.modules.get(name)) is ModuleType:
            for value in list(vars(module).values()):
                if _is_shortcut(value) or type(value).__name__ == _LAZY:
                    _found[id(value)] = value


def shortcuts() -> Iterator[tuple[object, CellType]]:
    """Yields each such operator, with the closure's variable that holds the operator's own function."""
    _search_new_modules()
    for value in _found.values():
        closure = vars(value).get("_impl", value)
        if _is_shortcut(closure):
            variables = dict(zip(closure.__code__.co_freevars, closure.__closure__, strict=True))
            yield variables["op"].cell_contents, variables["op_func"]
