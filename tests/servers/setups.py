"""What is run: a setup is a model with its flags, and each of its modes is one server."""

from dataclasses import dataclass, field

PLAIN = "plain"
CONTROL = "control"  # a second plain server, which shows how far two servers differ anyway
INLANE = "inlane"
JOIN_ADJACENT = "+join-adjacent"
RECORD = "--out"  # the only mode that tells a graph's width and labels
STRICT = "--strict"
EAGER = "--eager"
PROVE = "--prove"  # for a model that has a race
TUNE = "--tune"
PROFILE = "--profile"

WITHOUT_INLANE = (PLAIN, CONTROL)


@dataclass(frozen=True)
class Setup:
    name: str
    model: str
    modes: tuple[str, ...] = (PLAIN, CONTROL, INLANE, RECORD)
    flags: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    is_timed: bool = True
    # False where the weights are so small that no fault would show in the answers.
    has_answers: bool = True
    # For a setup with a planted fault: the setup without it, whose answers inlane has to restore.
    corrected: str | None = None
    is_compiled: bool = False  # so that most kernels have no module
    is_marked: bool = False  # each layer starts with a kernel by which annotate's layers are checked
    memory_gib: int = 5  # of the GPU, for each server


def select(setups, names):
    """The named setups and those that they are compared with, or all if none is named."""
    if not names:
        return list(setups)
    wanted = {*names, *(setup.corrected for setup in setups if setup.name in names)}
    return [setup for setup in setups if setup.name in wanted]


def fitting(setups, memory_gib):
    """The setups that fit on the GPU side by side, earlier ones first."""
    found = []
    for setup in setups:
        needed = setup.memory_gib * len(setup.modes)
        if needed <= memory_gib and (not setup.corrected or setup.corrected in [one.name for one in found]):
            found.append(setup)
            memory_gib -= needed
    return found
