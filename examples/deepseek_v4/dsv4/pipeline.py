"""A step's forward and backward passes, as stages of torch.distributed.pipelining."""

from typing import Any

import torch
from torch import Tensor, distributed
from torch.distributed import pipelining

from . import model
from .config import Config
from .grid import Grid
from .layout import Layout, Stage
from .loss import IGNORED, summed_loss
from .weights import Weights, trained_tensors

# Without PyTorch installed, a type checker sees Any here.
Module: Any = torch.nn.Module


class _StageModule(Module):  # type: ignore[misc]
    """Takes and gives the state, and V4.1's pre, on the device `wire`. The last stage gives hidden states.

    Every rank reads the data itself, so the token ids that hash routing needs are not sent.
    """

    def __init__(
        self, stage: Stage, weights: Weights, config: Config, grid: Grid, wire: torch.device, recompute: bool
    ) -> None:
        super().__init__()
        self.stage, self.weights, self.config = stage, weights, config
        self.grid, self.wire, self.recompute = grid, wire, recompute

    def forward(self, *received: Tensor, tokens: Tensor) -> Tensor | tuple[Tensor, ...]:
        [tokens] = tokens.clone()  # A kernel needs aligned memory, which a row of the batch may not be.
        if self.stage.embeds:
            carried = model.embed(tokens, self.weights, self.config)
        else:
            carried = tuple(x.to(self.grid.device) for x in received)
        for i in self.stage.layers:
            carried = model.through_layer(
                carried, tokens, self.weights.layers[i], self.config, self.grid.context, self.recompute
            )
        if self.stage.has_loss:
            return model.final_hidden(carried, self.weights.head)
        return tuple(x.to(self.wire) for x in carried)


class Pipeline:
    """One rank's stages, and the schedule that runs them."""

    def __init__(self, weights: Weights, config: Config, layout: Layout, grid: Grid, recompute: bool) -> None:
        self.weights, self.layout, self.grid = weights, layout, grid
        self.share = layout.tokens // layout.context
        # gloo sends from host memory only.
        on_host = distributed.get_backend(grid.pipeline.group) == "gloo"
        wire = torch.device("cpu") if on_host else grid.device
        # Given these shapes, the schedule needs no trial run to learn them.
        hidden = torch.empty(self.share, config.hidden, dtype=torch.bfloat16, device="meta")
        state = hidden.new_empty(self.share, 4, config.hidden)
        pre = hidden.new_empty(self.share, 4, dtype=torch.float32)
        carried = (state, pre) if config.pre_from_previous else (state,)
        stages = [
            pipelining.PipelineStage(
                _StageModule(stage, weights, config, grid, wire, recompute),
                index,
                len(layout.stages),
                wire,
                input_args=() if stage.embeds else carried,
                output_args=(hidden,) if stage.has_loss else carried,
                group=grid.pipeline.group,
            )
            for index, stage in layout.stages_of(grid.pipeline.rank).items()
        ]
        count = layout.micro_batches

        def loss(hidden: Tensor, targets: Tensor) -> Tensor:
            return summed_loss(hidden, weights.unembedding, targets[0])

        self.schedule: Any
        if len(stages) > 1:
            self.schedule = pipelining.ScheduleInterleaved1F1B(stages, count, loss, scale_grads=False)
        elif count >= layout.pipeline:
            self.schedule = pipelining.Schedule1F1B(stages[0], count, loss, scale_grads=False)
        else:  # 1F1B needs a micro-batch for each stage.
            self.schedule = pipelining.ScheduleGPipe(stages[0], count, loss, scale_grads=False)

    def backpropagate(self, tokens: Tensor, targets: Tensor) -> float:
        """The mean loss over the whole batch's targets. Each rank then has its weights' gradients of it.

        All ranks pass the whole batch, [sequences, tokens].
        """
        grid = self.grid
        trained = trained_tensors(self.weights).values()
        for tensor in trained:
            tensor.grad = None

        def own(batch: Tensor) -> Tensor:
            sequences = batch.split(self.layout.micro_batches)[grid.replica]
            return sequences.split(self.share, 1)[grid.context.rank if grid.context else 0].to(grid.device)

        losses: list[Tensor] = []
        self.schedule.step(tokens=own(tokens).int(), target=own(targets), losses=losses, return_outputs=False)
        # Replicas have different numbers of targets, so they add up sums and divide once.
        count = int((targets != IGNORED).sum())
        for tensor in trained:
            if tensor.grad is None:  # V4.1's head uses only its gain.
                tensor.grad = torch.zeros_like(tensor)
            if grid.copies.size > 1:
                tensor.grad = grid.copies.sum(tensor.grad)
            tensor.grad /= count
        total = torch.tensor([loss.item() for loss in losses], dtype=torch.float64, device=grid.device).sum()
        return float(grid.pipeline.sum(grid.copies.sum(total))) / count

    def gradient_norm(self) -> Tensor:
        """Of the whole model. The sum is in float64, so that the layout does not change the result."""
        norms = torch.stack([t.grad.norm() for t in trained_tensors(self.weights).values()])
        return self.grid.pipeline.sum(norms.double().square().sum()).sqrt().float()
