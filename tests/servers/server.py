"""One server's process. A subclass for each of SGLang and vLLM says how to pack it, start it and ask it."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from pathlib import Path

from servers.results import Result
from servers.setups import EAGER, INLANE, JOIN_ADJACENT, PROFILE, PROVE, RECORD, STRICT, TUNE, Setup

HOST = "127.0.0.1"
# A first request may compile kernels while a dozen other servers compete for the cores.
REQUEST_TIMEOUT_S = 90
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def make_prompts(batch, length):
    """Tokens that every model here has. No prompt begins like another, so a prefix cache never helps."""
    return [random.Random(f"{length} {row}").choices(range(3, 4096), k=length) for row in range(batch)]


class Server(ABC):
    PACKAGE: str
    RELEASE: str
    FOLDER: Path  # has requirements.txt, models/, and site/, which goes first on the server's PYTHONPATH
    LEFT_OUT: tuple[str, ...]  # patterns for the files of the wheels that the archive does without
    SETUPS: tuple[Setup, ...]
    TUNED_SETUPS: tuple[Setup, ...]  # they run in place of those, since both would not fit on a GPU
    CAPTURE_LINE: str  # a pattern for the lines of the log that give the seconds of a phase of captures
    QUESTIONS: tuple[tuple[int, int, int], ...]  # batch size, prompt length and new tokens of each request

    @staticmethod  # noqa: B027
    def shrink(packages):
        """Makes the unpacked wheels smaller before they are packed."""

    @classmethod
    def preparations(cls, setups, workspace):
        """The commands that have to run before these setups can start."""
        return []

    @abstractmethod
    def arguments(self):
        """What follows `python` on the server's command line."""

    @abstractmethod
    def variables(self):
        """What the server needs in its environment."""

    @abstractmethod
    def is_up(self):
        """Whether it takes requests. Raises if it never will."""

    @abstractmethod
    def generate(self, prompts, tokens):
        """Generates exactly that many tokens for each prompt, greedily."""

    @abstractmethod
    def answer(self, prompts, tokens):
        """Like `generate`, but returns an Answer for each prompt."""

    @abstractmethod
    def start_trace(self):
        """Starts PyTorch's profiler, which will write into `self.traces`."""

    def __init__(self, setup, mode, port, workspace):
        """The server may use the port after its own too."""
        self.setup, self.port, self.workspace = setup, port, workspace
        self.result = Result(setup, mode)
        self.file_name = f"{setup.name}.{mode.lstrip('+-')}"
        self.log = workspace.logs / f"{self.file_name}.log"
        self.capture_times = workspace.logs / f"{self.file_name}.captures"
        self.traces = workspace.traces / self.file_name
        self.recordings = workspace.recordings / setup.name
        self.process = None

    def launch(self):
        options = {
            INLANE: [],
            JOIN_ADJACENT: ["--passes", JOIN_ADJACENT],
            RECORD: ["--out", self.recordings],
            STRICT: [STRICT],
            EAGER: [EAGER],
            TUNE: [TUNE, self.log.with_suffix(".tuning.jsonl")],
            PROFILE: [PROFILE, "--out", self.recordings],
            PROVE: [PROVE, "unordered-access:*"],
        }.get(self.result.mode)
        python = self.workspace.python
        prefix = [] if options is None else [python, "-m", "inlane", "run", *options, "--"]
        command = [*prefix, python, *self.arguments(), *self.setup.flags.split()]
        environment = self.workspace.environment(self.FOLDER / "site", self.workspace.packages)
        environment |= self.variables() | self.setup.variables
        environment["PROBE_CAPTURE_TIMES"] = str(self.capture_times)
        environment["PROBE_MARK_LAYERS"] = "1" if self.setup.is_marked else ""
        with self.log.open("w") as log:
            print(*command, file=log, flush=True)
            self.process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that `stop` reaches its workers
            )

    def wait_until_up(self, patience_s):
        started = time.monotonic()
        while not self.is_up():
            if (status := self.process.poll()) is not None:
                raise RuntimeError(f"it exited with status {status}")
            if time.monotonic() - started > patience_s:
                raise RuntimeError(f"it was not up after {patience_s:g} s")
            time.sleep(0.5)
        self.result.start_s = round(time.monotonic() - started)

    def read_capture_times(self):
        phases = re.findall(self.CAPTURE_LINE, self.read_log())
        graphs = self.capture_times.read_text().split() if self.capture_times.exists() else []
        self.result.capture_s = sum(map(float, phases)) or None
        self.result.in_captures_s = sum(map(float, graphs)) or None

    def count_layers(self):
        config = self.FOLDER / "models" / self.setup.model / "config.json"
        return json.loads(config.read_text())["num_hidden_layers"]

    def stop_trace(self):
        self.request("stop_profile", {})

    def stop(self):
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def owns(self, pid):
        try:
            return os.getpgid(pid) == self.process.pid
        except ProcessLookupError:
            return False

    def read_log(self):
        return self.log.read_text(errors="replace")

    def headers(self):
        return {"Content-Type": "application/json"}

    def request(self, path, body=None):
        """Posts the body as JSON, or gets the path if there is no body. Returns the reply's bytes."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{HOST}:{self.port}/{path}", data, self.headers())
        try:
            with WITHOUT_PROXY.open(request, timeout=REQUEST_TIMEOUT_S) as reply:
                return reply.read()
        except urllib.error.HTTPError as error:
            raise OSError(f"/{path} gave status {error.code}: {error.read(300)!r}") from None
