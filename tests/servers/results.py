"""What is measured on one server."""

from dataclasses import dataclass, field

from servers.setups import Setup


@dataclass(frozen=True)
class Load:
    """Requests that are timed."""

    name: str
    batch: int
    tokens: int
    repeats: int = 1  # in each round


# The bursts come first in a round, so they find the server idle.
LOADS = (Load("bursts", 1, 8, repeats=4), Load("batch 1", 1, 64), Load("batch 16", 16, 64))


@dataclass(frozen=True)
class Answer:
    tokens: list[int]
    logprobs: list[float]


@dataclass(frozen=True)
class DecodeGraph:
    """A recorded graph. Its lanes are predicted."""

    label: str
    lanes_before: int
    lanes: int
    width: int
    reason: str | None = None  # why inlane passed it through


@dataclass(frozen=True)
class Recordings:
    bytes: int
    graphs: int
    labelled_graphs: int
    kernels: int
    kernels_with_module: int


@dataclass(frozen=True)
class LayerCheck:
    """Counts of the kernels in an annotated trace."""

    replayed: int  # by graphs
    right: int
    wrong: int
    first_wrong: str = ""


@dataclass
class Result:
    """What a server did not get to is None or empty."""

    setup: Setup
    mode: str
    error: str | None = None
    start_s: int | None = None
    answers: list[Answer] = field(default_factory=list)
    memory_mib: int | None = None
    capture_s: float | None = None  # the server's whole phase, in which it also warms up and compiles kernels
    in_captures_s: float | None = None  # the part of that from each graph's capture to its instantiation
    tokens_per_s: dict[str, list[float]] = field(default_factory=dict)  # by load, one for each request
    traced_lanes: int | None = None  # of a decode step at batch 1
    step_us: list[float] = field(default_factory=list)  # the GPU's time for each traced decode step
    graphs_seen: int | None = None  # this and the next are from inlane's summary line
    graphs_rewritten: int | None = None
    findings: list[str] = field(default_factory=list)  # the keys in the log
    proven: list[str] = field(default_factory=list)
    tuning: list[str] = field(default_factory=list)  # what --tune has logged
    windows: list[str] = field(default_factory=list)  # what --profile has timed
    decode_graphs: list[DecodeGraph] = field(default_factory=list)
    recordings: Recordings | None = None
    layers: LayerCheck | None = None

    @property
    def name(self):
        return f"{self.setup.name} {self.mode}"


def find(results, setup_name, mode):
    return next((one for one in results if (one.setup.name, one.mode) == (setup_name, mode)), None)
