"""Names for the nodes that a thread captures."""

# ruff: noqa: ANN401 (PyTorch is optional, so its types are not known)

import inspect
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

from inlane._live.c_api import Api
from inlane._live.library import api_or_warning
from inlane._live.operators import Call, Operators, Shortcuts

ModulePath = tuple[str, ...]
# Given a module, returns the objects and method names through which its work is also reached.
Entrances = Callable[[Any], Iterable[tuple[object, str]]]
_Replacement = tuple[dict[str, Any], str, Call]  # an object's attributes, one's name, and its new value

# nn.Module calls this attribute in place of its hooks and its forward. Unlike hooks, it takes next to no time
# to set, and torch.compile neither traces it nor guards on it.
_CALL = "_compiled_call_impl"
_PRODUCTS = ("mm", "addmm", "bmm", "_scaled_mm", "_int_mm")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


@contextmanager
def label(text: str) -> Iterator[None]:
    """Labels the nodes that this thread captures inside the block. Nested labels are joined by " / "."""
    api = api_or_warning("inlane.label", stacklevel=4)
    if api is None:
        yield
        return
    outer = api.node_label()
    api.set_node_label(b" / ".join(filter(None, [outer, text.encode(errors="backslashreplace")])))
    try:
        yield
    finally:
        api.set_node_label(outer)


def _shared_length(a: ModulePath, b: ModulePath) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def called_path(paths: list[ModulePath], caller: ModulePath) -> ModulePath:
    """Which of a module's paths leads through its caller. An index that cannot be told becomes "*"."""

    def distance(path: ModulePath) -> tuple[int, int]:
        return -_shared_length(path, caller), len(path)

    nearest = min(map(distance, paths))
    first, *others = (path for path in paths if distance(path) == nearest)
    path = tuple(
        "*" if part.isdigit() and any(other[n] != part for other in others) else part
        for n, part in enumerate(first)
    )
    # A layer that borrows a module of another layer still does its own work.
    fork = _shared_length(path, caller)
    is_borrowed = fork < min(len(path), len(caller)) and caller[fork].isdigit()
    return caller if is_borrowed else path


class _Position(threading.local):
    path: ModulePath = ()  # of the innermost module that this thread is in
    prefix = b""  # the label around the outermost one


def _label_of(paths: list[ModulePath], prefix: bytes, caller: ModulePath) -> tuple[ModulePath, bytes]:
    path = called_path(paths, caller)
    return path, b" / ".join(filter(None, [prefix, ".".join(path).encode(errors="backslashreplace")]))


def _is_traced_plainly(module: Any) -> bool:
    """Whether torch.compile goes straight to the module's forward. Otherwise it does guard on _CALL."""
    import torch

    return (
        type(module).__call__ is torch.nn.Module.__call__
        and isinstance(inspect.getattr_static(module, "forward"), FunctionType)
        and "forward" not in vars(module)
        and not any(getattr(module, name) for name in _HOOKS)
        and not any(getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS)
    )


def _unlabelled(call: Any) -> Any:
    """Two models can share a module, which one of them may be labelling already."""
    return getattr(call, "unlabelled", call)


def _call(function: Call, *arguments: object, **options: object) -> object:
    return function(*arguments, **options)


class ModuleLabels:
    """The names of a model's modules. Making them walks the model, but using them again is cheap.

    With `is_compiled`, the modules that torch.compile would notice keep the label of their caller, and a
    matrix product in Inductor's code gets the label of the module whose weight it reads. Custom operators
    are followed for as long as the labels are installed.
    """

    def __init__(
        self,
        model: Any,
        api: Api,
        *,
        is_compiled: bool = False,
        entrances: Entrances = lambda _: (),
        shortcuts: Shortcuts = tuple,
    ) -> None:
        import torch._dynamo

        self._api, self._position = api, _Position()
        self._operators = Operators(api, shortcuts)
        self._is_tracing = torch.compiler.is_dynamo_compiling
        # After a graph break, torch.compile compiles each function that is called and does not say otherwise.
        self._label_of = torch.compiler.disable(_label_of)
        torch._dynamo.eval_frame.skip_code(self._labelling(_call, []).__code__)

        named = model.named_modules(remove_duplicate=False)
        modules = [(tuple(path.split(".")), module) for path, module in named if path]
        owners: dict[int, object] = {}
        paths: dict[tuple[int, str], list[ModulePath]] = defaultdict(list)
        for path, module in modules:
            own = [(module, _CALL)] if not is_compiled or _is_traced_plainly(module) else []
            for owner, name in [*own, *entrances(module)]:
                owners[id(owner)] = owner
                paths[id(owner), name].append(path)
        self._replacements = [self._method(owners[key], name, found) for (key, name), found in paths.items()]
        if is_compiled:
            self._replacements += self._products(modules)

    def _labelling(self, call: Call, paths: list[ModulePath]) -> Call:
        position, label_of, is_tracing = self._position, self._label_of, self._is_tracing
        node_label, set_node_label = self._api.node_label, self._api.set_node_label
        known: dict[tuple[bytes, ModulePath], tuple[ModulePath, bytes]] = {}

        def labelled(*arguments: object, **options: object) -> object:
            if is_tracing():
                return call(*arguments, **options)
            caller, outer = position.path, node_label()
            if not caller:
                position.prefix = outer
            key = position.prefix, caller
            if key not in known:
                known[key] = label_of(paths, *key)
            position.path, text = known[key]
            set_node_label(text)
            try:
                return call(*arguments, **options)
            finally:
                position.path = caller
                set_node_label(outer)

        return labelled

    def _method(self, owner: Any, name: str, paths: list[ModulePath]) -> _Replacement:
        own = _unlabelled(vars(owner).get(name))
        call = own or (owner._call_impl if name == _CALL else getattr(type(owner), name).__get__(owner))
        labelled = self._labelling(call, paths)
        vars(labelled)["unlabelled"] = own
        return vars(owner), name, labelled

    def _products(self, modules: list[tuple[ModulePath, Any]]) -> list[_Replacement]:
        """Inductor's code looks up the library's products by name whenever it runs."""
        import torch

        readers: dict[int, list[ModulePath]] = defaultdict(list)
        for path, module in modules:
            for weight in module.parameters(recurse=False):
                if weight.dim() > 1 and weight.numel():
                    readers[weight.data_ptr()].append(path)
        # Of two modules of different names that share a weight, either may be the reader.
        callers = {
            address: self._labelling(_call, paths)
            for address, paths in readers.items()
            if len({path[-1] for path in paths}) == 1
        }

        def by_weight(product: Call) -> Call:
            def labelled(*arguments: object, **options: object) -> object:
                addresses = (one.data_ptr() for one in arguments if isinstance(one, torch.Tensor))
                found = [callers[address] for address in addresses if address in callers]
                return (found[0] if len(found) == 1 else _call)(product, *arguments, **options)

            vars(labelled)["unlabelled"] = product
            return labelled

        library = getattr(sys.modules.get("torch._inductor.select_algorithm"), "extern_kernels", None)
        products = vars(library) if library else {}
        return [
            (products, name, by_weight(_unlabelled(products[name]))) for name in _PRODUCTS if name in products
        ]

    def install(self) -> ExitStack:
        """The result leaves the model as it was, by `close()` or as a context manager."""
        # A call that the program has replaced since, as Module.compile does, stays as it is.
        replaced = [
            (attributes, name, labelled, attributes.get(name))
            for attributes, name, labelled in self._replacements
            if _unlabelled(attributes.get(name)) is _unlabelled(labelled)
        ]

        def restore() -> None:
            for attributes, name, labelled, before in replaced:
                if attributes.get(name) is labelled:
                    del attributes[name]
                    if before:
                        attributes[name] = before

        installed = self._operators.install()
        for attributes, name, labelled, _ in replaced:
            attributes[name] = labelled
        installed.callback(restore)
        return installed


def label_modules(model: Any) -> ExitStack:
    """Labels each node with the innermost nn.Module that launched it, such as "layers.3.mlp".

    A module that several others hold is named by the path through which it was called. The result ends the
    labelling, by `close()` or as a context manager. Compiled code gets the label of the module around it.
    The nodes of a custom operator also get its name, and the reads and writes that its schema states.
    """
    api = api_or_warning("inlane.label_modules", stacklevel=3)
    return ModuleLabels(model, api).install() if api else ExitStack()
