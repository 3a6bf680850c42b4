"""Linear classifiers, on which most long-tail baselines are built."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from mmpretrain_ipe.models.heads.expert_head import ExpertHead
from mmpretrain_ipe.models.heads.projection import project


@MODELS.register_module()
class LinearExpertHead(ExpertHead):
    """``W x + b`` for each expert, in place of the cosine. The default is plain cross-entropy.

    Args:
        **expert_args: The other arguments of :class:`ExpertHead`. ``scale`` has no effect.
    """

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        taus: Sequence[float] = (0.0,),
        **expert_args: Any,
    ) -> None:
        super().__init__(in_channels, class_counts, taus=taus, **expert_args)
        self.bias = nn.Parameter(torch.zeros(len(taus), 1, len(class_counts)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights as ``nn.Linear`` does, and zero the bias."""
        bound = self.weight.shape[-1] ** -0.5
        nn.init.uniform_(self.weight, -bound, bound)
        nn.init.zeros_(self.bias)

    def pre_logits(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        """Each expert's feature, shape ``(E, N, D)``."""
        return self.by_expert(self.feature(feats))

    def experts(self, feats: Tensor | Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        logits = project(self.pre_logits(feats), self.weight) + self.bias
        return lambda vector: logits
