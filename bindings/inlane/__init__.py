"""Reads, checks, rewrites and compares CUDA graphs. docs/python.md is the guide."""

from importlib.metadata import version

from inlane._builder import GraphBuilder
from inlane._core import InputError
from inlane._declare import declare_kernel, declare_scratch
from inlane._diff import Diff, Difference, GraphDiff, diff, diff_ranks
from inlane._graph import Finding, Graph, Node, load, load_all
from inlane._labels import label, label_modules
from inlane._library import (
    NotPreloadedError,
    NotPreloadedWarning,
    Totals,
    graph_label,
    is_preloaded,
    lib_path,
    totals,
)
from inlane._live import Optimized, assert_graph, optimize, read
from inlane._verify import Verdict, verify

__all__ = [
    "Diff",
    "Difference",
    "Finding",
    "Graph",
    "GraphBuilder",
    "GraphDiff",
    "InputError",
    "Node",
    "NotPreloadedError",
    "NotPreloadedWarning",
    "Optimized",
    "Totals",
    "Verdict",
    "assert_graph",
    "declare_kernel",
    "declare_scratch",
    "diff",
    "diff_ranks",
    "graph_label",
    "is_preloaded",
    "label",
    "label_modules",
    "lib_path",
    "load",
    "load_all",
    "optimize",
    "read",
    "totals",
    "verify",
]
__version__ = version("inlane")
