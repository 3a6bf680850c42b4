"""The de-confounded classifier with total direct effect (Tang et al., NeurIPS 2020)."""

from collections.abc import Callable, Sequence

import torch
from mmpretrain.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.heads.expert_head import ExpertHead

_NORM_OFFSET = 1 / 32
_MOMENTUM = 0.9


@MODELS.register_module()
class CausalHead(ExpertHead):
    """Classifies by normalised parts of the feature. At test, it takes out their mean direction.

    Args:
        parts: How many equal parts the feature and each class's weights are cut into.
        scale: Factor on the mean of the parts' scores.
        alpha: How many times the feature's component along the mean direction is taken out.
    """

    direction: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        parts: int = 2,
        scale: float = 16.0,
        alpha: float = 1.5,
    ) -> None:
        if parts < 1 or in_channels % parts:
            raise UserError(f"CausalHead cannot cut {in_channels} channels into {parts} parts.")
        super().__init__(in_channels, class_counts, taus=(0.0,), scale=scale)
        self.parts, self.alpha = parts, alpha
        self.prior_exponent = 0.0  # The mean direction stands for the prior.
        self.register_buffer("direction", torch.zeros(in_channels))

    def _in_parts(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.parts, -1))

    def _logits(self, unit_parts: Tensor) -> Tensor:
        weight = self._in_parts(self.weight)
        weight = weight / (weight.norm(dim=-1, keepdim=True) + _NORM_OFFSET)
        return self.scale / self.parts * unit_parts.flatten(-2) @ weight.flatten(-2).mT

    def training_logits(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        feature = self.by_expert(self.feature(feats))
        self.direction.mul_(_MOMENTUM).add_(feature.detach().mean((0, 1)))
        return self._logits(F.normalize(self._in_parts(feature), dim=-1))

    def experts(self, feats: Tensor | Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        unit = F.normalize(self._in_parts(self.by_expert(self.feature(feats))), dim=-1)
        direction = F.normalize(self._in_parts(self.direction), dim=-1)
        along = (unit * direction).sum(-1, keepdim=True) * direction
        logits = self._logits(unit - self.alpha * along)
        return lambda vector: logits
