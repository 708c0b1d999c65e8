"""Keeps CUDA graph replay on few streams, with no change to the program."""

from importlib.metadata import version

from inlane._declare import declare_kernel, declare_scratch
from inlane._library import NotPreloadedError, Totals, graph_label, is_preloaded, lib_path, totals
from inlane._verify import Verdict, verify

__all__ = [
    "NotPreloadedError",
    "Totals",
    "Verdict",
    "declare_kernel",
    "declare_scratch",
    "graph_label",
    "is_preloaded",
    "lib_path",
    "totals",
    "verify",
]
__version__ = version("inlane")
