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

class Recording:
    source: Source
    passes: list[str]
    outcome: str
    reason: str
    before: Graph
    result: Graph
    @staticmethod
    def from_json(text: bytes) -> Recording: ...
    def run_passes(self, passes: str, /) -> None: ...
    def save(self, path: bytes, /) -> None: ...

def check_passes(passes: str, /) -> None: ...
