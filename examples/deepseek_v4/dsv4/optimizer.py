"""Adam, with a share of its state and its work on the CPU."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam

HOST = torch.device("cpu")


@dataclass
class _Slot:
    """The state of one weight. Adam updates `master`: the weight itself, or its copy on the host."""

    weight: Tensor
    master: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor
    host_gradient: Tensor | None


def _slot(weight: Tensor, offloaded: bool) -> _Slot:
    def pinned() -> Tensor:
        return torch.empty(weight.shape, dtype=weight.dtype, device=HOST, pin_memory=weight.is_cuda)

    master = pinned().copy_(weight.detach()) if offloaded else weight.detach()
    moments = torch.zeros_like(master), torch.zeros_like(master)
    return _Slot(weight, master, *moments, master.new_zeros(()), pinned() if offloaded else None)


def _update(slots: list[_Slot], rate: float) -> None:
    adam(
        params=[slot.master for slot in slots],
        grads=[slot.weight.grad if slot.host_gradient is None else slot.host_gradient for slot in slots],
        exp_avgs=[slot.mean for slot in slots],
        exp_avg_sqs=[slot.square for slot in slots],
        max_exp_avg_sqs=[],
        state_steps=[slot.steps for slot in slots],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=rate,
        weight_decay=0.0,
        eps=1e-8,
        maximize=False,
    )


def offloaded_names(weights: dict[str, Tensor], fraction: float) -> set[str]:
    """Whole tensors, the largest first, that come as near to `fraction` of the elements as fits."""
    room, names = fraction * sum(weight.numel() for weight in weights.values()), set()
    for name in sorted(weights, key=lambda name: -weights[name].numel()):
        if weights[name].numel() <= room:
            room -= weights[name].numel()
            names.add(name)
    return names


class Adam:
    def __init__(self, weights: dict[str, Tensor], offload: float) -> None:
        names = offloaded_names(weights, offload)
        self.slots = {name: _slot(weight, name in names) for name, weight in weights.items()}
        self.on_host = [slot for name, slot in self.slots.items() if name in names]
        self.on_device = [slot for name, slot in self.slots.items() if name not in names]
        # On the CPU, streams and events do nothing and each copy is done at once.
        self.runtime = torch.get_device_module(next(iter(weights.values())).device)
        self.downloads, self.uploads = self.runtime.Stream(), self.runtime.Stream()

    @torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
    def step(self, rate: float) -> None:
        """The device updates its weights while gradients travel, and the CPU updates each as it arrives."""
        main = self.runtime.current_stream()
        self.downloads.wait_stream(main)
        arrivals = [self.runtime.Event() for _ in self.on_host]
        with self.runtime.stream(self.downloads):
            for slot, arrival in zip(self.on_host, arrivals, strict=True):
                assert slot.host_gradient is not None
                slot.host_gradient.copy_(slot.weight.grad, non_blocking=True)
                arrival.record()
        _update(self.on_device, rate)
        with self.runtime.stream(self.uploads):
            for slot, arrival in zip(self.on_host, arrivals, strict=True):
                # By then the master's last upload, and every use of the weight, have ended too.
                arrival.synchronize()
                _update([slot], rate)
                slot.weight.copy_(slot.master, non_blocking=True)
        main.wait_stream(self.uploads)

    def state(self) -> dict[str, Tensor]:
        """The tensors to save, or to load into, under names that no layout or offload changes."""
        parts = "mean", "square", "steps"
        return {f"{name}.{part}": getattr(slot, part) for name, slot in self.slots.items() for part in parts}

    def reread_weights(self) -> None:
        """Call this after anything but `step` has changed the weights."""
        for slot in self.on_host:
            slot.master.copy_(slot.weight.detach())

    def device_bytes(self) -> int:
        return sum(slot.mean.nbytes + slot.square.nbytes for slot in self.on_device)
