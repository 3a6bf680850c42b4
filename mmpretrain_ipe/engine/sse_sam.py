"""SSE-SAM (Lyu et al., AAAI 2025): sharpness-aware steps, with a radius each for head and tail."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmpretrain.registry import LOOPS
from torch import Tensor
from torch.nn.utils import get_total_norm

from mmpretrain_ipe.datasets.batch import Batch
from mmpretrain_ipe.engine.step import EagerStep
from mmpretrain_ipe.engine.train_loop import BatchTrainLoop
from mmpretrain_ipe.errors import UserError


class GroupSAMStep(EagerStep):
    """Steps along the sum of each group's gradient, taken at that group's worst nearby weights.

    Attributes:
        groups: 1 for each group's classes, shape ``(G, C)``.
        radii: Each group's ρ.
    """

    def __init__(self, model: Any, classifier: Any, optim_wrapper: Any, groups: Tensor) -> None:
        super().__init__(model, optim_wrapper)
        self.classifier, self.groups = classifier, groups
        self.radii: Sequence[float] = (0.0,) * len(groups)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.names = ["loss"]

    def run(self, batch: Batch) -> Tensor:
        data = self.classifier.data_preprocessor(batch, True)
        losses, summed = [], [torch.zeros_like(weight) for weight in self.weights]
        for classes, radius in zip(self.groups, self.radii, strict=True):
            # Cross-entropy is linear in its soft targets, so this leaves the group's part of it.
            targets = {"label": data["data_samples"]["label"] * classes}
            loss, gradients = self._gradients(data["inputs"], targets)
            if radius:
                gradients = self._gradients_uphill(data["inputs"], targets, gradients, radius)
            torch._foreach_add_(summed, gradients)
            losses.append(loss)
        for weight, gradient in zip(self.weights, summed, strict=True):
            weight.grad = gradient
        self.optim_wrapper.step()
        self.optim_wrapper.zero_grad()
        return torch.stack(losses).sum(0, keepdim=True)

    def _gradients(self, inputs: Tensor, targets: Batch) -> tuple[Tensor, list[Tensor]]:
        self.model.zero_grad()
        loss, _ = self.classifier.parse_losses(self.model(inputs, targets, mode="loss"))
        loss.backward()
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights]
        return loss.detach(), gradients

    def _gradients_uphill(
        self, inputs: Tensor, targets: Batch, gradients: list[Tensor], radius: float
    ) -> list[Tensor]:
        weights = [weight.data for weight in self.weights]
        before = [weight.clone() for weight in weights]
        length = get_total_norm(gradients).clamp(min=1e-12)
        torch._foreach_add_(weights, torch._foreach_mul(gradients, radius / length))
        _, gradients = self._gradients(inputs, targets)
        torch._foreach_copy_(weights, before)
        return gradients


@LOOPS.register_module()
class SSESAMTrainLoop(BatchTrainLoop):
    """Takes four forward and backward passes a step, and three once the head's radius is dropped.

    The head's loss must be cross-entropy on soft targets, as that of ``LinearExpertHead`` is.

    Args:
        tail_below: Classes with fewer training images than this are the tail.
        head_radius: ρ of the other classes.
        tail_radius: ρ of the tail.
        head_until: The share of the run after which the head's radius is 0.
        **loop_args: The other arguments of :class:`BatchTrainLoop`.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        tail_below: int = 100,
        head_radius: float = 0.05,
        tail_radius: float = 0.1,
        head_until: float = 0.7,
        **loop_args: Any,
    ) -> None:
        if len(runner.classifier.cue_losses):
            raise UserError("SSE-SAM cannot divide a cue's loss among its groups. Remove the cues.")
        super().__init__(runner, dataloader, **loop_args)
        self.tail_below, self.head_until = tail_below, head_until
        self.head_radius, self.tail_radius = head_radius, tail_radius

    @cached_property
    def step(self) -> GroupSAMStep:
        runner, wrapper = self.runner, self.runner.optim_wrapper
        if type(wrapper) is not OptimWrapper or wrapper._accumulative_counts > 1:
            raise UserError("SSE-SAM cannot scale or accumulate gradients. Use OptimWrapper alone.")
        tail = runner.classifier.class_counts < self.tail_below
        return GroupSAMStep(runner.model, runner.classifier, wrapper, torch.stack([~tail, tail]))

    def run_epoch(self) -> None:
        early = self.epoch / self.max_epochs < self.head_until
        self.step.radii = (self.head_radius if early else 0.0, self.tail_radius)
        super().run_epoch()
