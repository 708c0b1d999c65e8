"""Random multi-stream programs as scripts, which can be captured many times and in several orders."""

from dataclasses import dataclass, replace

from support.program import Program, Size, Step

_MICROSECOND = 1750  # in cycles, roughly


@dataclass(frozen=True)
class Wait:
    stream: int
    source: int


@dataclass(frozen=True)
class Launch:
    """It writes word `out` from the words of two of its parents, so a lost edge changes the result."""

    stream: int
    kind: str
    out: int
    a: int
    b: int
    size: Size | None = None


def random_script(generator, size, streams, kinds=("kernel",), ends=True):
    """With `ends`, its graph has one root and one sink."""
    script, frontiers = [], {0: [0]}

    def launch(stream):
        out = sum(isinstance(line, Launch) for line in script) + 1
        script.append(
            Launch(stream, generator.choice(kinds), out, *generator.choices(frontiers[stream], k=2))
        )
        frontiers[stream] = [out]
        return out

    def wait(stream, source):
        script.append(Wait(stream, source))
        frontiers[stream] = list(dict.fromkeys(frontiers.get(stream, []) + frontiers[source]))

    count = launch(0) if ends else 0
    while count < size - ends:
        stream = generator.randrange(streams)
        if stream not in frontiers or generator.random() < 0.4:
            wait(stream, generator.choice(list(frontiers)))
        else:
            count = launch(stream)
    for stream in list(frontiers)[1:]:
        wait(0, stream)
    if ends:
        launch(0)
    return script


def random_size(generator):
    """One block or part of a wave for 2 to 100 us, or up to twelve waves of 2 to 15 us each."""

    def log_uniform(low, high):
        return low * (high / low) ** generator.random()

    [waves] = generator.choices([0, log_uniform(1 / 64, 1), generator.uniform(1, 12)], [3, 3, 4])
    microseconds = log_uniform(2, 100 if waves <= 1 else 15)
    return Size(waves, generator.choice([128, 256, 512, 1024]), round(microseconds * _MICROSECOND))


def with_sizes(script, sizes):
    """The same script, in which each kernel takes the next size from an iterator."""
    return [
        replace(line, size=next(sizes)) if isinstance(line, Launch) and line.kind == "kernel" else line
        for line in script
    ]


def shuffled(generator, script):
    """The same graph, with its nodes created in another order."""
    script = list(script)
    for _ in range(len(script)):
        i = generator.randrange(len(script) - 1)
        first, second = script[i : i + 2]
        if isinstance(first, Launch) and isinstance(second, Launch) and first.stream != second.stream:
            script[i : i + 2] = second, first
    return script


class Scripted(Program):
    """Captures scripts. Its streams and kernel serve for all of them."""

    def capture(self, script, salt=0, offset=0):
        """Returns the graph and its steps, which use the words from `offset` on."""
        self.steps, self._alive = [], []
        with self.capturing():
            for line in script:
                if isinstance(line, Wait):
                    self.wait(line.stream, line.source)
                else:
                    words = (offset + word for word in (line.out, line.a, line.b))
                    self._next = Step(line.kind, line.stream, *words, salt + line.out, size=line.size)
                    getattr(self, line.kind)(line.stream)
        return self.graph, self.steps

    def step(self, kind, stream):
        self.steps.append(self._next)
        return self._next
