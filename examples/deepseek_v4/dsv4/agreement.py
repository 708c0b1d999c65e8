"""Checks that the nodes were started alike. Otherwise they would hang, or train on nonsense in silence."""

import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from torch import distributed

from .job import Job

Value = TypeVar("Value")

# These may differ between nodes, or name the same thing by another path.
_LOCAL_OPTIONS = {"model", "data", "tokenizer", "metrics", "optimizer_offload", "timeout"}


def _from_each_rank(value: Value) -> list[Value]:
    values = [value] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def require_same_job(job: Job) -> None:
    """All ranks call this, and all raise the same error."""
    facts = {
        f"--{name.replace('_', '-')}": "a folder" if isinstance(value, Path) else value
        for name, value in vars(job.options).items()
        if name not in _LOCAL_OPTIONS
    }
    checksum = 0
    for example in job.examples or []:
        checksum = zlib.crc32(example.ids.numpy(), checksum)
    facts |= {"the model": job.config, "the checksum of --data's token ids": checksum}
    first, *others = _from_each_rank(facts)
    for rank, theirs in enumerate(others, 1):
        for name, value in first.items():
            if theirs[name] != value:
                raise ValueError(
                    f"all nodes must run the same job, but {name} is {value} on rank 0 "
                    f"and {theirs[name]} on rank {rank}"
                )


def require_shared(folder: Path) -> None:
    """All ranks call this. Files that each node kept to itself would look whole, and not be."""
    with ExitStack() as stack:
        name = ""
        if distributed.get_rank() == 0:
            folder.mkdir(parents=True, exist_ok=True)
            name = Path(stack.enter_context(tempfile.NamedTemporaryFile(dir=folder)).name).name
        sees = _from_each_rank((folder / _from_each_rank(name)[0]).exists())
    if not all(sees):
        raise ValueError(f"all nodes must share {folder}, but rank {sees.index(False)} sees another folder")
