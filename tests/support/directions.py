"""Runs a graph's nodes one at a time, and compares what each writes with the uses in its recording."""

import os
from collections import Counter, defaultdict
from ctypes import create_string_buffer

from support.recordings import read_recordings


def _contents(cu, start, size):
    cu.cuCtxSynchronize()
    room = create_string_buffer(size)
    cu.cuMemcpyDtoH_v2(room, start, size)
    return room.raw


def _contradictions(accesses, start, before, after):
    """The accesses are all those of one node to one buffer."""
    before_without_writes = bytearray(before)
    for access in accesses:
        if access.get("use", access["direction"]) in ("read", "none"):
            continue
        first = access["address"] - start
        part = slice(first, first + access["extent"]) if "extent" in access else slice(None)
        before_without_writes[part] = after[part]
        if access.get("evidence") in ("ptx", "cublas", "schema") and before[part] == after[part]:
            yield "not written"
    if before_without_writes != after:
        yield "written"


def compare_with_writes(cu, graph, stream):
    """Returns the number of pointers that were compared, by evidence and use, and each contradiction.

    It needs --out. The outputs must not hold their results yet, or a write would not show.
    """
    executable, handles = cu.instantiate(graph), cu.nodes(graph)
    nodes = read_recordings(os.environ["INLANE_OUT"])[-1]["before"]["nodes"]
    compared, wrong = Counter(), set()
    for node in nodes:
        by_buffer = defaultdict(list)
        for access in node.get("accesses", []):
            if "buffer" in access and access["trust"] != "doubtful":
                by_buffer[access["buffer"]["start"], access["buffer"]["size"]].append(access)
        for number, handle in enumerate(handles):
            cu.cuGraphNodeSetEnabled(executable, handle, number == node["id"])
        before = {buffer: _contents(cu, *buffer) for buffer in by_buffer}
        cu.cuGraphLaunch(executable, stream)
        for buffer, accesses in by_buffer.items():
            compared.update(f"{one['evidence']} {one['use']}" for one in accesses if "use" in one)
            found = _contradictions(accesses, buffer[0], before[buffer], _contents(cu, *buffer))
            wrong |= {(node["id"], node.get("name", ""), what) for what in found}
    return compared, sorted(wrong)
