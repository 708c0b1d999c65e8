from collections.abc import Sequence

class InputError(ValueError): ...
class WriteError(OSError): ...

class Overview:
    nodes: int
    edges: int
    width: int
    capture_streams: int
    forks: int
    joins: int
    lanes: int
    lane_of: list[int]

class Graph:
    def overview(self) -> Overview: ...
    def lanes(self) -> int: ...

class Source:
    rank: int | None
    pid: int
    number: int
    label: str
    device: str
    def where(self) -> str: ...

class Finding:
    key: str
    certain: bool
    repaired: bool
    suppressed: bool
    def matches(self, patterns: Sequence[str], /) -> bool: ...
    def with_repeat(self, repeat: Finding, /) -> Finding: ...
    def message(self, where: str, /) -> list[str]: ...
    def to_json(self) -> str: ...

class Recording:
    source: Source
    passes: list[str]
    outcome: str
    reason: str
    before: Graph
    result: Graph
    findings: list[Finding]
    @staticmethod
    def from_json(text: bytes) -> Recording: ...
    def run_passes(self, passes: str, /) -> None: ...
    def save(self, path: bytes, /) -> None: ...

def suppressed_by(settings: bytes, /) -> list[str]: ...
def check_passes(passes: str, /) -> None: ...
