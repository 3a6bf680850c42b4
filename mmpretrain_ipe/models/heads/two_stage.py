"""Heads that train with plain cross-entropy, and are rebalanced once the backbone is trained.

cRT and τ-norm are from Kang et al. (ICLR 2020), and MiSLAS from Zhong et al. (CVPR 2021).
``IPERunner`` runs their second stage after the last epoch.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.models.heads.linear_head import LinearExpertHead
from mmpretrain_ipe.preference.groups import class_recall

_TAUS = [step / 10 for step in range(21)]


@MODELS.register_module()
class CRTHead(LinearExpertHead):
    """Classifier re-training: a fresh classifier learns from class-balanced samples.

    Args:
        epochs: Of the second stage, which runs SGD with a cosine schedule.
        lr: Its learning rate.
        weight_decay: Its weight decay.

    Attributes:
        updates_batch_norm: Whether the frozen backbone's statistics follow the new samples.
    """

    updates_batch_norm = False

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        epochs: int = 10,
        lr: float = 0.05,
        weight_decay: float = 5e-4,
    ) -> None:
        super().__init__(in_channels, class_counts)
        self.epochs, self.lr, self.weight_decay = epochs, lr, weight_decay
        self.prior_exponent = 0.0  # The second stage takes the prior out.

    def start_second_stage(self) -> list[dict[str, Any]]:
        """Give the parameter groups that the second stage trains."""
        self.reset_parameters()
        return [dict(params=[self.weight, self.bias], lr=self.lr)]

    def second_stage_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """The loss of features ``(N, D)`` with labels ``(N,)``."""
        return F.cross_entropy(self(features), labels)

    def finish_second_stage(self) -> None:
        """Leave what was learnt in ``weight`` and ``bias``."""


@MODELS.register_module()
class MiSLASHead(CRTHead):
    """Keeps the classifier, learns a scale for each class, and smooths frequent labels most.

    Args:
        lr: Of the scales. The classifier learns at a fifth of it.
        smoothing: Of the most frequent and of the rarest class.
    """

    updates_batch_norm = True
    smoothing: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        epochs: int = 10,
        lr: float = 0.1,
        weight_decay: float = 2e-4,
        smoothing: Sequence[float] = (0.4, 0.1),
    ) -> None:
        super().__init__(in_channels, class_counts, epochs, lr, weight_decay)
        counts, (most, least) = torch.tensor(class_counts), smoothing
        place = (counts - counts.min()) / (counts.max() - counts.min()).clamp(min=1)
        by_class = least + (most - least) * (place * math.pi / 2).sin()
        self.register_buffer("smoothing", by_class, persistent=False)
        self.scales = nn.Parameter(torch.ones(len(counts)), requires_grad=False)

    def start_second_stage(self) -> list[dict[str, Any]]:
        return [
            dict(params=[self.scales.requires_grad_()], lr=self.lr),
            dict(params=[self.weight, self.bias], lr=self.lr / 5),
        ]

    def second_stage_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        logs, smoothing = (self.scales * self(features)).log_softmax(1), self.smoothing[labels]
        return torch.lerp(
            F.nll_loss(logs, labels, reduction="none"), -logs.mean(1), smoothing
        ).mean()

    @torch.no_grad()
    def finish_second_stage(self) -> None:
        self.weight.mul_(self.scales[:, None])
        self.bias.mul_(self.scales)
        self.scales.requires_grad_(False).fill_(1.0)


@MODELS.register_module()
class TauNormHead(LinearExpertHead):
    """Divides each class's weights by a power τ of their norm, and drops the bias.

    Args:
        tau: By default, the one of 0, 0.1, ..., 2 that does best on the held-out images.
    """

    def __init__(
        self, in_channels: int, class_counts: Sequence[int], tau: float | None = None
    ) -> None:
        super().__init__(in_channels, class_counts)
        self.tau = tau
        self.prior_exponent = 0.0  # The norms held the prior.

    def _normalised(self, tau: float) -> Tensor:
        return self.weight / self.weight.norm(dim=-1, keepdim=True) ** tau

    @torch.no_grad()
    def best_tau(self, features: Tensor, labels: Tensor) -> float:
        """The τ with the highest balanced accuracy on features ``(N, D)`` with labels ``(N,)``."""
        feature = self.feature(features.to(self.weight))

        def accuracy(tau: float) -> float:
            predicted = (feature @ self._normalised(tau)[0].T).argmax(1)
            return float(class_recall(predicted.cpu(), labels, self.weight.shape[1]).nanmean())

        return max(_TAUS, key=accuracy)

    @torch.no_grad()
    def normalise(self, tau: float) -> None:
        """Change the classifier for good."""
        self.weight.copy_(self._normalised(tau))
        self.bias.zero_()
