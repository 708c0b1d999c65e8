"""inlane.h, for ctypes."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p

_VERSION = 2


class Totals(Structure):
    _fields_ = tuple(
        (name, c_uint64) for name in ("seen", "rewritten", "passed_through", "lanes_before", "lanes_after")
    )


class Arguments(Structure):
    _fields_ = (("items", POINTER(c_uint32)), ("count", c_size_t))


class Kernel(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("reads", Arguments),
        ("writes", Arguments),
        ("scratch", Arguments),
        ("all_scratch", c_int),
    )


class Buffer(Structure):
    _fields_ = (("address", c_void_p), ("size", c_size_t))


class Tensor(Structure):
    _fields_ = (("address", c_void_p), ("size", c_size_t), ("written", c_int))


class VerifyRequest(Structure):
    _fields_ = (
        ("graph", c_void_p),
        ("outputs", POINTER(Buffer)),
        ("output_count", c_size_t),
        ("state", POINTER(Buffer)),
        ("state_count", c_size_t),
        ("scratch", POINTER(Buffer)),
        ("scratch_count", c_size_t),
        ("orders", c_uint32),
        ("seed", c_uint64),
    )


class VerifyResult(Structure):
    _fields_ = (
        ("verdict", c_uint32),
        ("node_count", c_uint32),
        ("nodes", c_uint32 * 2),
        ("orders", c_uint32),
        ("complete", c_uint32),
        ("message", c_char_p),
    )


class ReplacedNode(Structure):
    _fields_ = (("destroyed", c_void_p), ("created", c_void_p))


class Inspection(Structure):
    _fields_ = (("recording", c_char_p), ("replaced", POINTER(ReplacedNode)), ("replaced_count", c_size_t))


class Api(Structure):
    _fields_ = (
        ("version", c_uint32),
        ("release", c_char_p),
        ("totals", CFUNCTYPE(Totals)),
        ("set_graph_label", CFUNCTYPE(None, c_char_p)),
        ("graph_label", CFUNCTYPE(c_char_p)),
        ("declare_scratch", CFUNCTYPE(c_char_p, c_void_p, c_size_t)),
        ("declare_kernel", CFUNCTYPE(c_char_p, POINTER(Kernel))),
        ("verify", CFUNCTYPE(c_char_p, POINTER(VerifyRequest), POINTER(VerifyResult))),
        ("inspect", CFUNCTYPE(c_char_p, c_void_p, c_char_p, POINTER(Inspection))),
        ("set_node_label", CFUNCTYPE(None, c_char_p)),
        ("node_label", CFUNCTYPE(c_char_p)),
        ("set_rank", CFUNCTYPE(None, c_uint32)),
        ("captured_nodes", ctypes.PYFUNCTYPE(c_uint64)),  # too short to be worth giving up the GIL
        ("explain_operator", CFUNCTYPE(None, c_uint64, c_char_p, c_void_p, c_size_t)),
    )


def api_of(library: str | None) -> Api | None:
    """Of that file, or else of the copy that is preloaded."""
    find = getattr(ctypes.CDLL(library), "inlane_api", None)
    if find is None:
        return None
    find.restype = POINTER(Api)
    api = find(_VERSION)
    return api.contents if api else None


def check(error: bytes | None) -> None:
    if error is not None:
        raise ValueError(error.decode(errors="backslashreplace"))
