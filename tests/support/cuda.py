"""The Driver API through ctypes, reached in any of the ways that programs reach it. Handles are ints."""

import ctypes
import re
from ctypes import POINTER, Structure, Union, byref, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p

KERNEL, MEMCPY, MEMSET, HOST, CHILD, EMPTY, EVENT_WAIT, EVENT_RECORD, SEMAPHORE_SIGNAL, SEMAPHORE_WAIT = (
    range(10)
)
BATCH_MEM_OP, CONDITIONAL = 12, 13
COOPERATIVE, CLUSTER, PROGRAMMATIC, PRIORITY, DEVICE_UPDATABLE = 2, 4, 6, 8, 13
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
STREAM_PER_THREAD = 2
MULTIPROCESSOR_COUNT, THREADS_PER_MULTIPROCESSOR, COMPUTE_CAPABILITY_MAJOR = 16, 39, 75
HostFunction = ctypes.CFUNCTYPE(None, c_void_p)

# Each route is a way to find functions, and whether stream 0 is the per-thread default stream.
ROUTES = ["dlsym", "dlsym-ptsz", "export", "export-ptsz", "cuda12", "cuda13", "cuda13-ptsz"]

# Versions that a current runtime would not get.
_SUPERSEDED = {
    "cuCtxCreate_v2": 3020,
    "cuCtxSynchronize": 2000,
    "cuGraphExecKernelNodeSetParams": 10010,
    "cuGraphExecUpdate": 10020,
    "cuGraphInstantiate": 10000,
    "cuStreamBeginCapture": 10000,
    "cuStreamUpdateCaptureDependencies": 11030,
}


def fields(kind, names):
    return [(name, kind) for name in names.split()]


class KernelParams(Structure):
    _fields_ = (
        ("func", c_void_p),
        ("shape", c_uint * 6),
        ("shared", c_uint),
        *fields(c_void_p, "arguments extra kern ctx"),
    )


class _CopyEnd(Structure):
    _fields_ = (
        *fields(c_size_t, "x y z lod"),
        ("type", c_int),
        *fields(c_void_p, "host device array reserved"),
        *fields(c_size_t, "pitch height"),
    )


class MemcpyParams(Structure):
    _fields_ = (*fields(_CopyEnd, "src dst"), *fields(c_size_t, "width height depth"))

    @classmethod
    def of_word(cls, to, source):
        params = cls(width=4, height=1, depth=1)
        params.src.type = params.dst.type = 4  # unified, as cuMemcpyAsync captures it
        params.src.device, params.dst.device = source, to
        return params


class MemsetParams(Structure):
    _fields_ = (
        *fields(c_uint64, "dst pitch"),
        *fields(c_uint, "value element_size"),
        *fields(c_size_t, "width height"),
    )


class MemsetParamsInContext(Structure):
    _fields_ = (("params", MemsetParams), ("ctx", c_void_p))


class HostParams(Structure):
    _fields_ = (("function", HostFunction), ("data", c_void_p))


class WriteValue(Structure):
    _fields_ = (("operation", c_int), *fields(c_uint64, "address value flags alias pad"))


class BatchParams(Structure):
    _fields_ = (("ctx", c_void_p), ("count", c_uint), ("operations", POINTER(WriteValue)), ("flags", c_uint))


class ConditionalParams(Structure):
    _fields_ = (("handle", c_uint64), *fields(c_uint, "type size"), *fields(c_void_p, "bodies ctx"))


class _AnyParams(Union):
    _fields_ = (
        ("reserved", c_uint64 * 30),
        ("kernel", KernelParams),
        ("memset", MemsetParamsInContext),
        ("graph", c_void_p),
        ("batch", BatchParams),
        ("conditional", ConditionalParams),
    )


class NodeParams(Structure):
    _anonymous_ = ("any",)
    _fields_ = (("type", c_int), ("padding", c_int * 3), ("any", _AnyParams))


class Attribute(Structure):
    _fields_ = (("id", c_uint64), ("value", c_int * 16))


class LaunchConfig(Structure):
    _fields_ = (
        ("shape", c_uint * 6),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(Attribute)),
        ("count", c_uint),
    )


class InstantiateParams(Structure):
    _fields_ = (("flags", c_uint64), *fields(c_void_p, "upload_stream error_node"), ("result", c_int))


class UpdateResult(Structure):
    _fields_ = (("result", c_int), *fields(c_void_p, "error_node error_from"))


class IpcHandle(Structure):
    _fields_ = (("bytes", c_ubyte * 64),)


class CudaError(Exception):
    pass


class Cuda:
    """`cu.cuFoo(...)` raises unless the call succeeds. Structures are passed by reference."""

    def __init__(self, route="dlsym"):
        self.route, _, suffix = route.partition("-")
        self.per_thread = suffix == "ptsz"
        self.library = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        self.is_standin = hasattr(self.library, "standin_live_graphs")
        self._functions = {}
        if self.route.startswith("cuda"):
            self._version = {"cuda12": 12040, "cuda13": 13000}[self.route]
            # As libcudart does: find cuGetProcAddress with dlsym, then ask it for itself.
            self._get_proc_address = self.library.cuGetProcAddress_v2
            self._get_proc_address = self._find("cuGetProcAddress_v2")
        self.cuInit(0)
        self.context = self.new("cuDevicePrimaryCtxRetain", 0)
        self.cuCtxSetCurrent(self.context)

    def _find(self, symbol):
        if self.route.startswith("cuda"):
            address = c_void_p()
            name, version = re.sub(r"_v\d$", "", symbol).encode(), _SUPERSEDED.get(symbol, self._version)
            status = self._get_proc_address(
                name, byref(address), version, c_uint64(2 * self.per_thread), None
            )
            assert status == 0 and address, symbol
            return ctypes.CFUNCTYPE(c_int)(address.value)
        if self.per_thread and hasattr(self.library, f"{symbol}_ptsz"):
            symbol += "_ptsz"
        # A lookup in the global scope finds what the linker would bind a direct call to.
        return getattr(ctypes.CDLL(None) if self.route == "export" else self.library, symbol)

    def status(self, symbol, *arguments):
        if symbol not in self._functions:
            self._functions[symbol] = self._find(symbol)
        convert = (
            c_uint64(a) if isinstance(a, int) else byref(a) if isinstance(a, Structure) else a
            for a in arguments
        )
        return self._functions[symbol](*convert)

    def __getattr__(self, symbol):
        def call(*arguments):
            if status := self.status(symbol, *arguments):
                raise CudaError(f"{symbol} failed with error {status}")

        return call

    def new(self, symbol, *arguments):
        """For functions that return their result through the first argument."""
        result = c_uint64()
        getattr(self, symbol)(byref(result), *arguments)
        return result.value

    def get(self, symbol, *arguments):
        """For functions that return their result through the last argument."""
        result = c_uint64()
        getattr(self, symbol)(*arguments, byref(result))
        return result.value

    def attribute(self, attribute):
        return self.new("cuDeviceGetAttribute", attribute, 0)

    def stream(self):
        return self.new("cuStreamCreate", 1)

    def nodes(self, graph):
        count = c_size_t(self.get("cuGraphGetNodes", graph, None))
        nodes = (c_uint64 * count.value)()
        if count:
            self.cuGraphGetNodes(graph, nodes, byref(count))
        return list(nodes)

    def parents(self, node):
        count = c_size_t(self.get("cuGraphNodeGetDependencies_v2", node, None, None))
        nodes, data = (c_uint64 * count.value)(), (c_uint64 * count.value)()
        if count:
            self.cuGraphNodeGetDependencies_v2(node, nodes, data, byref(count))
        return list(zip(nodes, data, strict=True))

    def frontier(self, stream):
        status, number, graph, count = c_int(), c_uint64(), c_uint64(), c_size_t()
        nodes, data = POINTER(c_uint64)(), c_void_p()
        self.cuStreamGetCaptureInfo_v3(stream, *map(byref, (status, number, graph, nodes, data, count)))
        return nodes[: count.value]

    def add_node(self, graph, params, parents=()):
        return self.new("cuGraphAddNode_v2", graph, handles(parents), None, len(parents), params)

    def instantiate(self, graph, flags=0):
        return self.new("cuGraphInstantiateWithFlags", graph, flags)

    def counting_lanes(self, instantiate):
        """Returns the executable and the number of stream ids that making it used up."""

        def next_id():
            stream = self.stream()
            number = self.get("cuStreamGetId", stream)
            self.cuStreamDestroy_v2(stream)
            return number

        first = next_id()
        executable = instantiate()
        return executable, next_id() - first - 1


def handles(values):
    return (c_uint64 * len(values))(*values) if values else None
