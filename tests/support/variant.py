"""How to run a build's programs: as they are, with a sanitizer's runtime, or on an emulated processor."""

import json
import os
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import inlane

# No test expects this status, so a report fails even one whose program is meant to fail.
_FATAL = "halt_on_error=1:exitcode=86"


@dataclass(frozen=True)
class Variant:
    """tests/variants/CMakeLists.txt writes the fields, into a build that is not the ordinary one."""

    built: Path
    library: str = str(inlane.lib_path())
    sanitizer: str = ""
    runtime: str = ""
    emulator: str = ""
    python: str = ""
    packages: str = ""

    @classmethod
    def of(cls, built):
        file = built / "variant.json"
        return cls(built, **(json.loads(file.read_text()) if file.exists() else {}))

    @property
    def is_ordinary(self):
        return not (self.sanitizer or self.emulator)

    @property
    def is_brief(self):
        """Other builds are many times slower, so they leave out the longest tests unless asked."""
        return not (self.is_ordinary or os.environ.get("INLANE_TEST_ALL"))

    def command(self, words):
        is_built = Path(words[0]).is_relative_to(self.built)
        if self.emulator and words[0] == sys.executable:
            return [self.python, *words[1:]]
        if self.emulator and is_built:
            return [self.emulator, *words]
        if self.sanitizer == "address" and is_built:
            # Python leaks by design, so only our own programs are checked for leaks.
            return ["env", f"ASAN_OPTIONS={_FATAL}", *words]
        return words

    def environment(self, variables):
        result = dict(variables)
        preloads = result.pop("LD_PRELOAD", "")
        if self.emulator:
            # The emulator's own loader must not see the preloads.
            result["QEMU_SET_ENV"] = f"LD_PRELOAD={preloads}"
            result.pop("PYTHONDONTWRITEBYTECODE", None)  # compiling would take most of the time
            folders = self.packages, sysconfig.get_path("purelib"), result["PYTHONPATH"]
            return result | {"PYTHONPATH": os.pathsep.join(folders)}
        if self.sanitizer:
            return result | {
                "LD_PRELOAD": f"{self.runtime}:{preloads}".rstrip(":"),
                "ASAN_OPTIONS": f"{_FATAL}:detect_leaks=0",
                "UBSAN_OPTIONS": f"{_FATAL}:print_stacktrace=1",
                "TSAN_OPTIONS": f"{_FATAL}:atexit_sleep_ms=0",
            }
        return variables
