"""Keeps CUDA graph replay on few streams, with no change to the program."""

from importlib.metadata import version

from inlane._library import NotPreloadedError, Totals, graph_label, is_preloaded, lib_path, totals

__all__ = ["NotPreloadedError", "Totals", "graph_label", "is_preloaded", "lib_path", "totals"]
__version__ = version("inlane")
