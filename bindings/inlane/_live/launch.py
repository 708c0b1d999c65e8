"""Starts a command with libinlane.so preloaded."""

import os
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from inlane._core import InputError
from inlane._live.library import lib_path


def starting_environment() -> dict[str, str]:
    """The environment, without the LC_CTYPE that Python sets for itself when it starts in the C locale."""
    environment = dict(os.environ)
    original = Path("/proc/self/environ")
    if original.exists():
        environment.pop("LC_CTYPE", None)
        for entry in original.read_bytes().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


def without_preload(environment: Mapping[str, str]) -> dict[str, str]:
    entries = re.split(r"[: ]", environment.get("LD_PRELOAD", ""))
    others = [entry for entry in entries if entry and Path(entry).name != lib_path().name]
    return {**environment, "LD_PRELOAD": ":".join(others)}


def with_preload(environment: Mapping[str, str]) -> dict[str, str]:
    """Adds the library once, after other preloads: sanitizers insist on coming first."""
    library = lib_path()
    if not library.is_file():
        raise InputError(f"{library} is missing; reinstall inlane")
    if ":" in str(library):
        raise InputError(f"LD_PRELOAD cannot name {library}, which holds a colon; install inlane elsewhere")
    result = without_preload(environment)

    def append(name: str, entry: str) -> None:
        result[name] = f"{result[name]}:{entry}" if result.get(name) else entry

    # The loader splits LD_PRELOAD at spaces too, but not its search path.
    if " " in str(library):
        append("LD_LIBRARY_PATH", str(library.parent))
        append("LD_PRELOAD", library.name)
    else:
        append("LD_PRELOAD", str(library))
    return result


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Replaces this process, so that the command has its pid, signals and exit status."""
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}") from error
