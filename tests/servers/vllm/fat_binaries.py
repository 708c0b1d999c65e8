"""Drops from vLLM's libraries all kernels but the sm_90 ones that the models here can reach."""

import re
import struct
import subprocess

UNUSED_KERNELS = re.compile(
    rb"Marlin|machete|inkling|minimax|muse_spark|fp32_router_gemm|cooperative_topk|sampled_topk|hy_v4|w4a8"
    rb"|SoftplusSqrt|FlashAttnFwdSm90\w*?(?:6half_t|float_e4m3)"
)
FATBIN_MAGIC = 0xBA55ED50
FATBIN_HEADER = struct.Struct("<2IQ")  # magic, version and header size, size of the body
CUBIN = 2  # an image's kind; the other one is PTX
HOPPER = 90
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def section(elf, name):
    """The range of the file that an ELF section takes, which is empty if there is no such section."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<3H", elf, 0x3A)
    headers = [struct.unpack_from("<2I4Q", elf, table + n * entry_size) for n in range(count)]
    names = headers[names_index][4]
    for name_offset, _, _, _, offset, size in headers:
        if elf.startswith(name + b"\0", names + name_offset):
            return range(offset, offset + size)
    return range(0)


def fat_binaries(elf):
    """Yields where the body of each fat binary starts, and the body."""
    where = section(elf, b".nv_fatbin")
    at = where.start
    while (start := at + FATBIN_HEADER.size) <= where.stop:
        magic, _, size = FATBIN_HEADER.unpack_from(elf, at)
        if magic == FATBIN_MAGIC:
            yield start, elf[start : start + size]
        at = start + size if magic == FATBIN_MAGIC else at + 8


def hopper_images(body):
    """Yields each sm_90 image of a fat binary, with its header and without."""
    at = 0
    while at < len(body):
        kind, _, header_size, padded_size, packed_size = struct.unpack_from("<2HIQI", body, at)
        (architecture,) = struct.unpack_from("<I", body, at + 28)
        start = at + header_size
        if kind == CUBIN and architecture == HOPPER:
            yield body[at : start + padded_size], body[start : start + (packed_size or padded_size)]
        at = start + padded_size


def is_needed(cubin):
    if cubin.startswith(ZSTD_MAGIC):
        cubin = subprocess.run(["zstd", "-dc"], input=cubin, capture_output=True, check=True).stdout
    return not UNUSED_KERNELS.search(b" ".join(set(re.findall(rb"\.text\.\w+", cubin))))


def trimmed(elf, filler):
    """No offset changes: what is dropped becomes zeros, which take no room in the archive."""
    result = bytearray(elf)
    for start, body in fat_binaries(elf):
        kept = b"".join(image for image, cubin in hopper_images(body) if is_needed(cubin)) or filler
        if len(kept) <= len(body):
            result[start - 8 : start + len(body)] = struct.pack("<Q", len(kept)) + kept.ljust(
                len(body), b"\0"
            )
    return result


def drop_unused_kernels(package):
    # A fat binary with no image is invalid, so one that would be empty gets the smallest image there is.
    main = (package / "_C_stable_libtorch.abi3.so").read_bytes()
    filler = min((image for _, body in fat_binaries(main) for image, _ in hopper_images(body)), key=len)
    for library in package.rglob("*.so"):
        library.write_bytes(trimmed(library.read_bytes(), filler))
