"""Cross-entropy and binary cross-entropy on logits shifted by the training prior."""

from collections.abc import Sequence

import torch
from mmpretrain.models.losses.utils import weight_reduce_loss
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.preference.prior import training_prior


@MODELS.register_module()
class LogitAdjustedLoss(nn.Module):
    """Cross-entropy on ``logits + tau * log(prior)``; Balanced Softmax at ``tau=1``.

    Args:
        class_counts: Training images of each class. ``IPERunner`` fills this in.
        tau: 0 gives plain cross-entropy, 1 a balanced classifier, more a lean to rare classes.
        reduction: ``mean``, ``sum`` or ``none``, over the batch.
        loss_weight: A factor on the result.
    """

    shift: Tensor

    def __init__(
        self,
        class_counts: Sequence[int],
        tau: float = 1.0,
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.tau = tau
        self.reduction = reduction
        self.loss_weight = loss_weight
        shift = tau * training_prior(torch.as_tensor(class_counts))
        self.register_buffer("shift", shift, persistent=False)

    def forward(
        self,
        cls_score: Tensor,
        label: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """Score logits ``(N, C)`` against labels ``(N,)`` or soft targets ``(N, C)``.

        ``weight`` has one entry a sample, and ``avg_factor`` replaces N in the mean.
        """
        logits = cls_score.float() + self.shift
        losses = self.per_sample(logits, label.float() if label.ndim == 2 else label)
        reduction = reduction_override or self.reduction
        return self.loss_weight * weight_reduce_loss(losses, weight, reduction, avg_factor)

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        """The loss of each sample, shape ``(N,)``."""
        return F.cross_entropy(logits, target, reduction="none")


@MODELS.register_module()
class BinaryLogitAdjustedLoss(LogitAdjustedLoss):
    """Binary cross-entropy on ``logits + tau * log(prior)``, averaged over the classes too.

    A target may mark several classes, as CUE's expanded labels do.
    """

    def per_sample(self, logits: Tensor, target: Tensor) -> Tensor:
        if target.ndim == 1:
            target = torch.zeros_like(logits).scatter_(1, target[:, None], 1.0)
        return F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(1)
