"""Checkpoints in FOLDER/step-N. A tensor has its name in the whole model, so any layout can load it."""

import json
import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor, distributed
from torch.distributed import checkpoint

from .config import Config
from .optimizer import Adam
from .weights import Weights, held_tensors

# The library renames this file into place once every rank has flushed its share.
MARK_OF_A_WHOLE_ONE = ".metadata"


@dataclass
class Progress:
    step: int = 0
    sequences: int = 0
    nan_steps: int = 0


def _by_step(folder: Path) -> list[Path]:
    found = [path for path in folder.glob("step-*") if re.fullmatch(r"step-[0-9]+", path.name)]
    return sorted(found, key=lambda path: int(path.name.removeprefix("step-")))


def latest(folder: Path) -> Path | None:
    """The last checkpoint that was written to its end."""
    return next((path for path in reversed(_by_step(folder)) if (path / MARK_OF_A_WHOLE_ONE).exists()), None)


def _tensors(weights: Weights, optimizer: Adam) -> dict[str, dict[str, Tensor]]:
    return {"weights": {n: t.detach() for n, t in held_tensors(weights).items()}, "adam": optimizer.state()}


def _cause(error: checkpoint.CheckpointException) -> str:
    rank, (cause, _) = min(error.failures.items())
    return f"rank {rank} met {type(cause).__name__}: {cause}"


def save(folder: Path, progress: Progress, config: Config, weights: Weights, optimizer: Adam) -> None:
    """All ranks call this. It removes the other checkpoints, but only once the new one is whole."""
    path = folder / f"step-{progress.step}"
    facts = json.dumps({"progress": asdict(progress), "config": asdict(config)})
    try:
        checkpoint.save({"facts": facts, **_tensors(weights, optimizer)}, checkpoint_id=path)
    except checkpoint.CheckpointException as error:
        raise OSError(f"the checkpoint {path} could not be written: {_cause(error)}") from None
    if distributed.get_rank() == 0:
        for other in set(_by_step(folder)) - {path}:
            shutil.rmtree(other)
    # Without this, the next checkpoint could be begun while the others are being removed.
    distributed.barrier()


def _read(path: Path, state: dict[str, object]) -> None:
    try:
        checkpoint.load(state, checkpoint_id=path)
    except checkpoint.CheckpointException as error:
        raise OSError(f"the checkpoint {path} could not be read: {_cause(error)}") from None


def read_progress(path: Path, config: Config) -> Progress:
    """All ranks call this. It refuses a checkpoint of another model."""
    state: dict[str, object] = {"facts": ""}
    _read(path, state)
    facts = json.loads(str(state["facts"]))
    for name, size in json.loads(json.dumps(asdict(config))).items():
        if (saved := facts["config"][name]) != size:
            raise ValueError(f"the checkpoint {path} is of another model: its {name} is {saved}, not {size}")
    return Progress(**facts["progress"])


def load(path: Path, weights: Weights, optimizer: Adam) -> None:
    """All ranks call this, and each reads only what it holds."""
    _read(path, {**_tensors(weights, optimizer)})
    optimizer.reread_weights()
