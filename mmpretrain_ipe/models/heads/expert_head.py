"""Cosine classifiers, one for each expert, trained toward different class priors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmengine.logging import MessageHub
from mmpretrain.models.heads import ClsHead
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.building import with_known
from mmpretrain_ipe.models.features import last_feature
from mmpretrain_ipe.models.heads.projection import project
from mmpretrain_ipe.models.heads.stock import targets_of
from mmpretrain_ipe.models.losses.experts import expert_distillation, smooth_tchebycheff
from mmpretrain_ipe.preference.prior import training_prior

_DISTILLATION_TEMPERATURE = 2.0


@MODELS.register_module()
class ExpertHead(ClsHead):
    """Experts without a hypernetwork. A preference reaches them through its class prior alone.

    Args:
        in_channels: Width of a feature. The classifier fills this in.
        class_counts: Training images of each class. ``IPERunner`` fills this in.
        num_classes: Follows from ``class_counts``; accepted because MMPretrain's heads take it.
        taus: One entry an expert: its loss sees ``logits + tau * log(prior)``.
        scale: Factor on the cosines.
        tchebycheff: μ of the smooth Tchebycheff sum of the experts' losses, or None for their mean.
        distillation: Weight of distilling each expert from the experts' mean.
        loss: A loss that trains balanced logits, as ``LogitAdjustedLoss`` does at ``tau=1``.

    Attributes:
        prior_exponent: How many times the log of the training prior stays in the experts' mean.
        input_norm: Applied to the feature first. The classifier's ``standardise`` sets it.
    """

    offsets: Tensor
    uniform: Tensor
    prior_weight: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        num_classes: int | None = None,
        taus: Sequence[float] = (0.0, 1.0, 2.0),
        scale: float = 30.0,
        tchebycheff: float | None = None,
        distillation: float = 0.0,
        loss: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        if num_classes not in (None, len(class_counts)):
            raise UserError(
                f"num_classes is {num_classes}, but {len(class_counts)} counts are given."
            )
        loss = with_known(loss or dict(type="LogitAdjustedLoss"), class_counts=class_counts)
        super().__init__(loss=loss, init_cfg=init_cfg)
        self.scale = scale
        self.input_norm: nn.Module = nn.Identity()
        self.prior_exponent = 1 - sum(taus) / len(taus)
        self.tchebycheff = tchebycheff
        self.distillation = distillation
        directions = torch.randn(len(taus), len(class_counts), in_channels)
        self.weight = nn.Parameter(F.normalize(directions, dim=-1))
        offsets = (torch.tensor(taus)[:, None] - 1) * training_prior(torch.as_tensor(class_counts))
        self.register_buffer("offsets", offsets[:, None], persistent=False)
        self.register_buffer("uniform", torch.full((3,), 1 / 3), persistent=False)
        # The weights are only right together with this factor on log q, so it is saved with them.
        self.register_buffer("prior_weight", torch.tensor(1.0))

    def start_from(self, class_weights: Tensor) -> None:
        """Point every expert's classifier along the given directions, shape ``(C, D)``."""
        with torch.no_grad():
            self.weight.copy_(F.normalize(class_weights, dim=-1))

    def set_progress(self, done: float) -> None:
        """Hear before each epoch which share of the run is done, for a loss with a schedule."""

    def feature(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        """The one feature that is classified, shape ``(N, D)`` or ``(N, E, D)``."""
        return self.input_norm(last_feature(feats))

    def by_expert(self, feature: Tensor) -> Tensor:
        """Arrange ``(N, E, D)`` as ``(E, N, D)``. One ordinary feature serves all experts."""
        experts, _, width = self.weight.shape
        if feature.shape[1:] not in ((width,), (experts, width)):
            raise UserError(
                f"the head has {experts} experts of width {width}, but the backbone gives features "
                f"of shape {tuple(feature.shape[1:])}. Match num_experts and taus, or add a neck."
            )
        return feature.transpose(0, 1) if feature.ndim == 3 else feature.expand(experts, -1, -1)

    def pre_logits(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        """Each expert's unit feature, shape ``(E, N, D)``."""
        return self.by_expert(F.normalize(self.feature(feats), dim=-1))

    def experts(self, feats: Tensor | Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        """Do the work that no preference changes, and return vector -> logits ``(E, N, C)``."""
        logits = project(self.scale * self.pre_logits(feats), F.normalize(self.weight, dim=-1))
        return lambda vector: logits

    def forward(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        """The mean of the experts' logits under the uniform preference, shape ``(N, C)``."""
        return self.experts(feats)(self.uniform).mean(0)

    def training_logits(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        """Logits ``(E, N, C)`` for one training step, with any preference taken out again."""
        return self.experts(feats)(self.uniform)

    def losses(
        self, feats: Tensor | Sequence[Tensor], targets: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Score against soft targets ``(N, C)``. Also returns the balanced logits ``(E, N, C)``."""
        balanced = self.training_logits(feats) + self.offsets
        experts = len(balanced)
        each = self.loss_module(
            balanced.flatten(0, 1), targets.repeat(experts, 1), reduction_override="none"
        )
        each = each.view(experts, -1).mean(1)
        total = smooth_tchebycheff(each, self.tchebycheff) if self.tchebycheff else each.mean()
        losses = {"loss": total}
        if self.distillation:
            divergence = expert_distillation(balanced, _DISTILLATION_TEMPERATURE)
            losses["loss_distill"] = self.distillation * divergence
        return losses, balanced

    def loss(self, feats: Sequence[Tensor], data_samples: list[DataSample]) -> dict[str, Tensor]:
        """The same losses for MMPretrain's own classifiers, which pass ``DataSample`` lists."""
        info = MessageHub.get_current_instance().runtime_info
        if info.get("max_iters"):
            self.set_progress(info["iter"] / info["max_iters"])
        return self.losses(feats, targets_of(data_samples, self.weight.shape[1]))[0]
