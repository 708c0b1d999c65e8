"""Programs that call a mock cuBLAS, whose kernels show nothing of what they do with their pointers."""

import _ctypes
import ctypes
import os
import re
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from correct.programs.device import pointers_to
from support.directions import compare_with_writes
from support.lab import Lab, main
from support.processes import BUILT

HANDLE, FLOAT, BF16 = 0x1000, 0, 14
HANDLER = CFUNCTYPE(c_int, c_char_p, POINTER(c_uint64), c_int)
# Each attribute's number and size in cublasLt.h.
LAYOUT = {
    "TYPE": (0, 4),
    "ORDER": (1, 4),
    "ROWS": (2, 8),
    "COLS": (3, 8),
    "LD": (4, 8),
    "BATCH_COUNT": (5, 4),
    "STRIDED_BATCH_OFFSET": (6, 8),
    "PLANE_OFFSET": (7, 8),
    "BATCH_MODE": (8, 4),
}
MATMUL = {
    "FILL_MODE": (6, 4),
    "EPILOGUE": (7, 4),
    "BIAS_POINTER": (8, 8),
    "EPILOGUE_AUX_POINTER": (11, 8),
    "A_SCALE_POINTER": (17, 8),
    "B_SCALE_POINTER": (18, 8),
    "C_SCALE_POINTER": (19, 8),
    "D_SCALE_POINTER": (20, 8),
    "AMAX_D_POINTER": (21, 8),
    "EPILOGUE_AUX_SCALE_POINTER": (23, 8),
    "EPILOGUE_AUX_AMAX_POINTER": (24, 8),
    "D_OUT_SCALE_POINTER": (36, 8),
}


class Descriptors:
    """Like a library that knows only the attributes that were set."""

    def __init__(self):
        self._all = []

    def _add(self, table, attributes):
        self._all.append({table[name][0]: (value, table[name][1]) for name, value in attributes.items()})
        return len(self._all)

    def layout(self, **attributes):
        return self._add(LAYOUT, {"BATCH_COUNT": 1} | attributes)

    def matmul(self, **attributes):
        return self._add(MATMUL, {"FILL_MODE": 2} | attributes)

    def get(self, _function, handle, key, into, size, _written):
        value, own_size = self._all[handle - 1].get(key % 2**32, (0, None))
        if size != own_size:
            return 7
        ctypes.memmove(into, value.to_bytes(size, "little"), size)
        return 0


class RealDescriptors:
    """Those of the toolkit's cuBLASLt, which need no GPU. The attributes' numbers come from its header."""

    def __init__(self, toolkit):
        self._library = ctypes.CDLL(f"{toolkit}/lib64/libcublasLt.so")
        self._header = Path(toolkit, "include", "cublasLt.h").read_text()

    def _add(self, kind, prefix, table, attributes, *arguments):
        handle = c_void_p()
        assert getattr(self._library, f"cublasLt{kind}Create")(byref(handle), *map(c_uint64, arguments)) == 0
        for name, value in attributes.items():
            key = int(re.search(rf"CUBLASLT_{prefix}_{name} = (\d+)", self._header)[1])
            setter = getattr(self._library, f"cublasLt{kind}SetAttribute")
            assert setter(handle, key, byref(c_uint64(value)), c_size_t(table[name][1])) == 0, name
        return handle.value

    def layout(self, **attributes):
        return self._add("MatrixLayout", "MATRIX_LAYOUT", LAYOUT, attributes, FLOAT, 1, 1, 1)

    def matmul(self, **attributes):
        compute_in_float = 68
        return self._add("MatmulDesc", "MATMUL_DESC", MATMUL, attributes, compute_in_float, FLOAT)

    def get(self, function, *words):
        return getattr(self._library, function)(*map(c_uint64, words))


class Blas:
    """One of two copies. The caller of "now" has read-only slots, and that of "lazy" binds at first use."""

    def __init__(self, lab, copy="now", toolkit=None):
        libc = ctypes.CDLL(None)
        libc.dlopen.restype = c_void_p
        self.path = BUILT / f"libblas_user_{copy}.so"
        self.user = ctypes.CDLL(None, handle=libc.dlopen(bytes(self.path), os.RTLD_LAZY))
        self.descriptors = RealDescriptors(toolkit) if toolkit else Descriptors()
        self.lab, self._handler = lab, HANDLER(self._handle)
        self._kernel = lab.closed_function("closed")
        self.user.set_handler(self._handler)

    def launch(self, stream, *pointers):
        values = [*map(c_uint64, (*pointers, 1, 0))]
        self.lab.cu.cuLaunchKernel(self._kernel, *(1,) * 6, 0, stream, pointers_to(values), None)

    def _handle(self, name, words, count):
        if name.endswith(b"GetAttribute"):
            return self.descriptors.get(name.decode(), *words[:count])
        self._received = name.decode(), words[:count]
        for kernel in self._kernels:
            self.launch(*kernel)
        return self._status

    def __call__(self, name, *words, kernels=(), status=0):
        """Each kernel is a stream and three pointers. The mock must get the very same call."""
        self._kernels, self._status, self._received = kernels, status, None
        assert getattr(self.user, f"call_{name}")((c_uint64 * len(words))(*words)) == status
        assert self._received[0] == name
        for given, got in zip(words, self._received[1], strict=True):
            assert got == given or got % 2**32 == given  # an int leaves the upper half open

    def sgemm(self, stream, a, b, c, *, ldc=4, **options):
        """All three matrices are 4 by 4."""
        options.setdefault("kernels", [(stream, c, a, b)])
        self("cublasSgemm_v2", HANDLE, 0, 0, 4, 4, 4, 0, a, 4, b, 4, 0, c, ldc, **options)


def buffers(lab, count):
    return [lab.buffer(value + 1, 4096) for value in range(count)]


def one_product(function, transposed=False, gap=0):
    """m, n and k are 2, 3 and 5, and a batch has 7 products. Every leading dimension is `gap` too large."""
    lab = Lab()
    blas, (a, b, c) = Blas(lab), buffers(lab, 3)
    op, m, n, k = int(transposed), 2, 3, 5

    def matrix(pointer, kind, rows, columns):
        stride = [(rows + gap) * columns] * ("Strided" in function)
        return [pointer, *[kind] * function.endswith("Ex"), rows + gap, *stride]

    if "gemv" in function:
        words = [HANDLE, op, m, n, 0, a, m + gap, b, 1 + gap, 0, c, 1 + gap]
    else:
        left, right = ((k, m), (n, k)) if transposed else ((m, k), (k, n))
        words = [HANDLE, op, op, m, n, k, 0, *matrix(a, BF16, *left), *matrix(b, BF16, *right)]
        words += [0, *matrix(c, FLOAT, m, n), *[7] * ("Strided" in function)]
        words += [68, 99] * function.startswith("cublasGemm")
    with lab.capturing():
        blas(function, *words, kernels=[(lab.main, c, a, b)])
    lab.replay()


def lt_product(layout, matmul, pointers, toolkit):
    """The first kernel has D, A and C. One more follows for each attribute in `pointers`."""
    lab = Lab()
    blas, (a, c, d, workspace, *others) = Blas(lab, toolkit=toolkit), buffers(lab, 4 + len(pointers))
    plain = {"TYPE": BF16, "ROWS": 4, "COLS": 6, "LD": 4}
    of_a, of_d = blas.descriptors.layout(**plain | layout), blas.descriptors.layout(**plain)
    description = blas.descriptors.matmul(**matmul, **dict(zip(pointers, others, strict=True)))
    kernels = [(lab.main, d, a, c), *((lab.main, one, workspace + 8, workspace + 64) for one in others)]
    words = [HANDLE, description, 0, a, of_a, lab.zero, of_d, 0, c, of_d, d, of_d, 0, workspace, 64, lab.main]
    with lab.capturing():
        blas("cublasLtMatmul", *words, kernels=kernels)
    lab.replay()


def beside_a_product(target, offset, ldc=4):
    """A side stream sets one word, or for a "reader" copies one of the weights."""
    lab = Lab()
    blas, (weights, x, y, spare) = Blas(lab), buffers(lab, 4)
    with lab.capturing():
        lab.wait(lab.side, lab.main)
        blas.sgemm(lab.main, weights, x, y, ldc=ldc)
        if target == "reader":
            lab.cu.cuMemcpyAsync(spare, weights + offset, 4, lab.side)
        else:
            lab.cu.cuMemsetD32Async({"weights": weights, "output": y}[target] + offset, 1, 1, lab.side)
        lab.wait(lab.main, lab.side)
    lab.replay()


def split_k(blas, stream, a, b, c, workspace, forgets=False):
    """The first kernel is given the output, and only writes the workspace."""
    blas("cublasSetStream_v2", HANDLE, stream)
    blas("cublasSetWorkspace_v2", HANDLE, workspace, 1024)
    if forgets:
        blas("cublasSetStream_v2", HANDLE, stream)
    blas.sgemm(stream, a, b, c, kernels=[(stream, workspace + 256, a, c), (stream, c, workspace + 256, b)])


def two_split_products(shared=False, forgets=False):
    lab = Lab()
    blas, (a, b, c, d, first, second) = Blas(lab), buffers(lab, 6)
    with lab.capturing():
        lab.wait(lab.side, lab.main)
        split_k(blas, lab.main, a, b, c, first, forgets)
        split_k(blas, lab.side, a, b, d, first if shared else second, forgets)
        lab.wait(lab.main, lab.side)
    lab.replay()


def racing_input(changes_result):
    """The first kernel puts the racing input into the workspace, and the second may ignore it."""
    lab = Lab()
    blas, (a, b, c, workspace) = Blas(lab), buffers(lab, 4)
    kernels = [(lab.main, workspace, a, b), (lab.main, c, workspace if changes_result else b, b)]
    with lab.capturing():
        lab.wait(lab.side, lab.main)
        blas("cublasSetWorkspace_v2", HANDLE, workspace, 1024)
        blas.sgemm(lab.main, a, b, c, kernels=kernels)
        lab.cu.cuMemsetD32Async(a, 9, 1, lab.side)
        lab.wait(lab.main, lab.side)
    lab.replay()


def nothing_to_learn(why):
    lab = Lab()
    blas, (a, b, c) = Blas(lab), buffers(lab, 3)
    with lab.capturing():
        lab.wait(lab.side, lab.main)
        if why == "failed":
            blas.sgemm(lab.main, a, b, c, status=13)
        elif why == "two streams":
            blas.sgemm(lab.main, a, b, c, kernels=[(lab.main, c, a, b), (lab.side, c, a, b)])
        elif why == "another function":
            blas("cublasSdot_v2", HANDLE, 4, a, 1, b, 1, c, kernels=[(lab.main, c, a, b)])
        elif why == "after the call":
            blas.sgemm(lab.main, a, b, c, kernels=[])
            blas.launch(lab.main, c, a, b)
        lab.wait(lab.main, lab.side)
    lab.replay()


def two_versions():
    """The second is loaded after a capture, and is first called within the next."""
    lab = Lab()
    copies, (a, b, c) = [], buffers(lab, 3)
    for new in ("now", "lazy", None):
        copies += [Blas(lab, new)] if new else []
        with lab.capturing():
            for blas in copies:
                blas.sgemm(lab.main, a, b, c)
        lab.replay()
    for blas in copies:
        blas.sgemm(lab.main, a, b, c)
    return lab.read(c)


def unloaded_between_captures():
    """Returns whether the library was really gone. Its lazy slots still waited for their first call."""
    lab = Lab()
    first, (a, b, c) = Blas(lab, "lazy"), buffers(lab, 3)
    with lab.capturing():
        first.launch(lab.main, a, b, c)
    _ctypes.dlclose(first.user._handle)
    is_gone = str(first.path) not in Path("/proc/self/maps").read_text()
    with lab.capturing():
        first.launch(lab.main, a, b, c)
    second = Blas(lab)
    with lab.capturing():
        second.sgemm(lab.main, a, b, c)
    lab.replay()
    return is_gone


def what_a_program_sees():
    """Returns whether a capture changed the user's memory, its protection, or what a look-up finds."""
    lab = Lab()
    blas, (a, b, c) = Blas(lab), buffers(lab, 3)

    def look():
        rows = [row.split() for row in Path("/proc/self/maps").read_text().splitlines()]
        pages = [
            (*(int(end, 16) for end in row[0].split("-")), row[1]) for row in rows if str(blas.path) in row
        ]
        memory = [ctypes.string_at(start, end - start) for start, end, rights in pages if "r" in rights]
        found = ctypes.cast(blas.user["cublasSgemm_v2"], c_void_p).value
        return memory, pages, (found, hasattr(ctypes.CDLL(None), "cublasSgemm_v2"))

    before = look()
    with lab.capturing():
        blas.sgemm(lab.main, a, b, c)
    return [old != new for old, new in zip(before, look(), strict=True)]


def real_writes(writes_input=False):
    lab = Lab()
    blas, (a, b, c, d, e, workspace) = Blas(lab), buffers(lab, 6)
    lab.function("own")
    with lab.capturing():
        split_k(blas, lab.main, a, b, c, workspace)
        lab.launch("own", lab.main, e, c, typed=False)
        blas.sgemm(lab.main, a, b, d, kernels=[(lab.main, a if writes_input else d, d, b)])
    return compare_with_writes(lab.cu, lab.graph, lab.main)


main(globals())
