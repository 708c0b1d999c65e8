"""Reads recordings and settings from files and folders."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from inlane._core import InputError, Recording, suppressed_by

_Parsed = TypeVar("_Parsed")


def _read(path: Path, parse: Callable[[bytes], _Parsed], what: str) -> _Parsed:
    try:
        data = path.read_bytes()
        return parse(data.decode(json.detect_encoding(data)).encode())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not {what}: it is not Unicode text") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_recording(path: Path) -> Recording:
    return _read(path, Recording.from_json, "an inlane recording")


def read_suppressions(settings: Path) -> list[str]:
    """It checks the whole settings file."""
    return _read(settings, suppressed_by, "a settings file")


def read_recordings(path: Path) -> Iterator[tuple[Path, Recording]]:
    """The file, or each *.json in the folder that is not hidden. Lazily, since a run leaves thousands."""
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix == ".json" and file.name[0] != ".")
        if not files:
            raise InputError(f"{path}: the folder holds no recordings; did the program instantiate a graph?")
    return ((file, read_recording(file)) for file in files)
