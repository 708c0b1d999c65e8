"""Reads recordings, DOT dumps, traces and settings from files and folders."""

import gzip
import os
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
        raise InputError(f"{path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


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
            if packed and file.seekable():
                if total > 4 * _LONG_READ + _MOST_COMPRESSION * file.tell():
                    raise InputError(f"it unpacks to more than {_MOST_COMPRESSION} times its size")
                progress(file.tell())
    return b"".join(chunks)


def read_text(path: Path) -> bytes:
    """As valid UTF-8. PyTorch's profiler is known to write stray bytes into names."""
    with _naming(path):
        return _read_bytes(path).decode("utf-8-sig", "replace").encode()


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
    with _naming(settings):
        return suppressed_by(os.fsencode(settings))
