"""What a training run reports. Every rank makes the same calls, and the first one writes."""

import json
import math
import resource
from pathlib import Path

import torch
from torch import distributed

from .checkpoints import Progress
from .parallel import Ranks


def say(text: str) -> None:
    if distributed.get_rank() == 0:
        print(text, flush=True)


def most_on_any_rank(size: int, device: torch.device) -> int:
    return int(Ranks().gather(torch.tensor([size], device=device)).max())


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.max_memory_allocated())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def log_step(progress: Progress, loss: float, norm: float, device: torch.device, file: Path | None) -> None:
    peak = most_on_any_rank(_peak_bytes(device), device)
    say(
        f"step {progress.step} loss {loss:.4f} gradient-norm {norm:.4f} "
        f"nan-steps {progress.nan_steps} peak-memory {peak / 2**30:.2f} GiB"
    )
    if file and distributed.get_rank() == 0:
        record = {
            "step": progress.step,
            # JSON has no NaN.
            "loss": loss if math.isfinite(loss) else None,
            "gradient_norm": norm if math.isfinite(norm) else None,
            "nan_steps": progress.nan_steps,
            "peak_bytes": peak,
        }
        with file.open("a") as lines:
            print(json.dumps(record), file=lines)
