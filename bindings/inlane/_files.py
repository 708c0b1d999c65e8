"""Reads recordings, DOT dumps, traces and settings from files and folders."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from inlane._core import Activity, InputError, Recording, read_input, suppressed_by
from inlane._text import printable

_MIB = 1 << 20
_LARGEST = 4096 * _MIB
_LARGEST_UNLESS_TRACE = 1024 * _MIB
_MOST_COMPRESSION = 200  # far more than gzip gains on a real trace
_LONG_READ = 16 * _MIB
_SUFFIXES = (".json", ".dot", ".gv", ".gz")


@dataclass
class Input:
    file: Path
    graphs: list[Recording]
    steps: list[tuple[str, Activity]]  # of a trace


class _Progress:
    """Tells standard error how far a long read is, in tenths."""

    def __init__(self, doing: str, path: Path, size: int) -> None:
        self._start, self._size, self._tenths = f"inlane: {doing} {printable(path.name)}", size, -1

    def __call__(self, done: int) -> None:
        if self._size >= _LONG_READ and (tenths := 10 * done // self._size) > self._tenths:
            self._tenths = tenths
            print(
                f"{self._start}: {10 * tenths}%",
                end="\r" if sys.stderr.isatty() else "\n",
                flush=True,
                file=sys.stderr,
            )

    def clear(self) -> None:
        if self._tenths >= 0 and sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except EOFError as error:
        raise InputError(f"{path}: the file is truncated: its gzip data ends early") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: its gzip data is damaged") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: inlane cannot read it: it is not Unicode text") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _is_no_trace(start: bytes) -> bool:
    """Whether a file's start already tells. If not, read_input decides once it has the whole."""
    return b'"inlane-recording"' in start or re.match(rb"\s*(strict )?digraph", start) is not None


def _read_bytes(path: Path) -> bytes:
    too_large = InputError(f"it holds more than {_LARGEST >> 30} GiB; profile fewer steps")
    size = path.stat().st_size
    if size > _LARGEST:
        raise too_large
    with path.open("rb") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")
        stream = gzip.GzipFile(fileobj=file) if packed else file
        progress, chunks, total = _Progress("unpacking", path, size * packed), [], 0
        while chunk := stream.read(_LONG_READ):
            chunks.append(chunk)
            total += len(chunk)
            if total > _LARGEST:
                raise too_large
            if max(size, total) > _LARGEST_UNLESS_TRACE and _is_no_trace(chunks[0][:_MIB]):
                raise InputError("it is larger than 1 GiB, which only a trace may be")
            if packed and file.seekable():
                if total > 4 * _LONG_READ + _MOST_COMPRESSION * file.tell():
                    raise InputError(f"it unpacks to more than {_MOST_COMPRESSION} times its size")
                progress(file.tell())
    return b"".join(chunks)


def read_text(path: Path) -> bytes:
    """As UTF-8. PyTorch's profiler is known to write stray bytes into names, so a trace may have those."""
    with _naming(path):
        data = _read_bytes(path)
        encoding = json.detect_encoding(data)
        if encoding == "utf-8" and data.isascii():
            return data
        return data.decode(encoding, "replace" if b'"traceEvents"' in data else "strict").encode()


def read_file(path: Path) -> Input:
    text = read_text(path)
    progress = _Progress("reading", path, len(text))
    try:
        with _naming(path):
            return Input(path, *read_input(text, progress))
    finally:
        progress.clear()


def read_files(path: Path) -> Iterator[Input]:
    """The file, or each in the folder that has a known ending. Lazily, since a run leaves thousands."""
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix in _SUFFIXES and file.name[0] != ".")
        if not files:
            raise InputError(f"{path}: the folder holds no recordings; did the program instantiate a graph?")
    return map(read_file, files)


def read_recordings(path: Path) -> Iterator[tuple[Path, Recording]]:
    return ((found.file, recording) for found in read_files(path) for recording in found.graphs)


def read_suppressions(settings: Path) -> list[str]:
    """It checks the whole settings file."""
    text = read_text(settings)
    with _naming(settings):
        return suppressed_by(text)
