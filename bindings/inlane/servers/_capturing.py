"""What both plugins do around a step's capture."""

import functools
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from inlane._live.c_api import Api
from inlane._live.labels import Entrances, ModuleLabels
from inlane._live.library import graph_label, is_on, lib_path, preloaded_api
from inlane.servers._hooks import guarded, warn_once
from inlane.servers._shortcuts import shortcuts


def tell_rank(_: ExitStack | None = None) -> None:
    """Also a hook on the loading of the model, since autotuners capture graphs before the first step."""
    api, distributed = preloaded_api(), sys.modules.get("torch.distributed")
    if api and distributed and distributed.is_available() and distributed.is_initialized():
        api.set_rank(distributed.get_rank())


def capturing_api() -> Api | None:
    """The library, which is told this process's rank. Says what to do if it is not there."""
    tell_rank()
    api = preloaded_api()
    if api is None:
        warn_once(
            f"process {os.getpid()} captures graphs without the library, since it was forked or started "
            "elsewhere. Start the server, or each Ray node, with `inlane run -- COMMAND` or with "
            f"LD_PRELOAD={lib_path()}"
        )
    return api


def step_label(*words: str, **fields: int | None) -> str:
    """Such as "draft decode bs=8". Empty words and fields that are None are left out."""
    numbers = [f"{key}={value}" for key, value in fields.items() if value is not None]
    return " ".join([*filter(None, words), *numbers])


def words_of(kind: type, suffix: str) -> list[str]:
    """The words of a class's name before `suffix`, such as ["eagle", "draft"]."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z0-9]*", re.sub(f"(Cuda)?{suffix}$", "", kind.__name__))
    return [word.lower() for word in words]


def module_labels(
    model: object, api: Api, *, is_compiled: bool, entrances: Entrances = lambda _: ()
) -> ModuleLabels | None:
    """None unless the library keeps the labels of nodes, and there is a model."""
    checks = any(map(os.environ.get, ("INLANE_OUT", "INLANE_PROVE"))) or any(
        map(is_on, ("INLANE_STRICT", "INLANE_EAGER"))
    )
    if checks and hasattr(model, "named_modules"):
        with guarded("find the names of the model's modules"):
            return ModuleLabels(model, api, is_compiled=is_compiled, entrances=entrances, shortcuts=shortcuts)
    return None


def is_capturing() -> bool:
    return bool(sys.modules["torch"].cuda.is_current_stream_capturing())


def labelled_forward(
    forward: Callable[..., object], modules: ModuleLabels | None, is_captured: Callable[..., bool]
) -> Callable[..., object]:
    """Wraps a function that a server calls first to warm up and then to capture.

    `is_captured` tells from the function's arguments which of the two a call is.
    """

    @functools.wraps(forward)
    def wrapper(*arguments: Any, **options: Any) -> object:  # noqa: ANN401
        with ExitStack() as stack:
            with guarded("label the server's modules"):
                if not is_captured(*arguments, **options):
                    # Autotuners capture graphs of their own while warming up, which are no part of the step.
                    stack.enter_context(graph_label(""))
                elif modules:
                    stack.enter_context(modules.install())
            return forward(*arguments, **options)

    return wrapper
