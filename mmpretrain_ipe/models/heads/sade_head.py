"""SADE's experts (Zhang et al., NeurIPS 2022): forward, uniform and backward."""

from collections.abc import Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor

from mmpretrain_ipe.models.heads.expert_head import ExpertHead
from mmpretrain_ipe.preference.prior import training_prior


def reversed_prior(counts: Tensor) -> Tensor:
    """log π with the ranks reversed: the rarest class gets the commonest one's, shape ``(C,)``."""
    order = counts.argsort(descending=True, stable=True)
    return training_prior(counts)[order.flip(0)][order.argsort()]


@MODELS.register_module()
class SADEHead(ExpertHead):
    """Three experts, whose losses see z, z + log π and z + log π − ``inversion`` · log π_rev.

    Args:
        inversion: How far the third expert leans to the rare classes.
        **expert_args: The other arguments of :class:`ExpertHead`, but for ``taus``.
    """

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        inversion: float = 2.0,
        **expert_args: Any,
    ) -> None:
        super().__init__(in_channels, class_counts, taus=(0.0, 1.0, 1.0), **expert_args)
        self.prior_exponent = 0.0  # The third expert makes up for the first one's prior.
        self.offsets[2] -= inversion * reversed_prior(torch.as_tensor(class_counts))
