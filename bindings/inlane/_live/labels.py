"""Names for the nodes that a thread captures."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from inlane._live.library import api_or_warning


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


def label_modules(model: Any) -> ExitStack:  # noqa: ANN401
    """Labels each node with the innermost nn.Module that launched it, such as "layers.3.mlp".

    The result removes the hooks again, by `close()` or as a context manager. Compiled code gets the label of
    the module around it.
    """
    hooks = ExitStack()
    api = api_or_warning("inlane.label_modules", stacklevel=3)
    if api is None:
        return hooks
    is_compiling = sys.modules["torch"].compiler.is_compiling
    outer: list[bytes] = []

    def leave(*_: object) -> None:
        if not is_compiling() and outer:
            api.set_node_label(outer.pop())

    for name, module in model.named_modules():

        def enter(*_: object, name: bytes = name.encode(errors="backslashreplace")) -> None:
            if not is_compiling():
                outer.append(api.node_label())
                api.set_node_label(b" / ".join(filter(None, [outer[0], name])))

        hooks.callback(module.register_forward_pre_hook(enter, prepend=True).remove)
        hooks.callback(module.register_forward_hook(leave, always_call=True).remove)
    return hooks
