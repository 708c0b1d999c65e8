"""What is measured on one server."""

from dataclasses import dataclass, field

from servers.setups import RECORD, Setup

BATCHES = (1, 16)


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


@dataclass
class Result:
    """What a server did not get to is None or empty."""

    setup: Setup
    mode: str
    error: str | None = None
    start_s: int | None = None
    answers: list[Answer] = field(default_factory=list)
    memory_mib: int | None = None
    tokens_per_s: dict[int, list[float]] = field(default_factory=dict)  # by batch size, one for each round
    traced_lanes: int | None = None  # of a decode step at batch 1
    step_us: list[float] = field(default_factory=list)  # the GPU's time for each traced decode step
    graphs_seen: int | None = None  # this and the next are from inlane's summary line
    graphs_rewritten: int | None = None
    decode_graphs: list[DecodeGraph] = field(default_factory=list)

    @property
    def name(self):
        return f"{self.setup.name} {self.mode}"

    @property
    def is_timed(self):
        return self.setup.is_timed and self.mode != RECORD


def find(results, setup_name, mode):
    return next((one for one in results if (one.setup.name, one.mode) == (setup_name, mode)), None)
