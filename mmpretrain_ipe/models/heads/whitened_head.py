"""IPE's head for a pretrained backbone, started from a probe of its features."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.features import last_feature
from mmpretrain_ipe.models.heads.hyper_expert_head import HyperExpertHead
from mmpretrain_ipe.models.probe import Probe


@MODELS.register_module()
class WhitenedExpertHead(HyperExpertHead):
    """Centres and whitens one feature ``(N, D)`` for all experts. ``ProbeHook`` fits that map.

    Args:
        scale: Factor on the cosines. It defaults to 8 ln C, up to 30: among few classes the
            cosines lie far apart, and a large factor makes the scores overconfident.
        shrinkage: The larger, the less the features are whitened.
        train_weight: Go on training the classifier that the probe found, as cues and fine-tuning
            need. Otherwise only the hypernetwork is trained, so the folds describe the head.
        **hyper_args: The other arguments of :class:`HyperExpertHead`.
    """

    centre: Tensor
    whitening: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        scale: float | None = None,
        shrinkage: float = 2.0,
        train_weight: bool = False,
        **hyper_args: Any,
    ) -> None:
        if not shrinkage > 0:
            raise UserError(f"the head's shrinkage is {shrinkage}. Give a number above 0.")
        scale = scale or min(30.0, 8 * math.log(len(class_counts)))
        super().__init__(in_channels, class_counts, scale=scale, **hyper_args)
        self.shrinkage = shrinkage
        for part in (self.weight, self.up, self.down):
            part.requires_grad_(train_weight)
        self.register_buffer("centre", torch.zeros(in_channels))
        self.register_buffer("whitening", torch.eye(in_channels))

    def start_as(self, probe: Probe) -> None:
        """Take over the probe's whitening for good, and its classifier as each expert's start."""
        self.centre.copy_(probe.centre)
        self.whitening.copy_(probe.whitening)
        self.start_from(probe.directions)

    def experts(self, feats: Tensor | Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        return super().experts((last_feature(feats) - self.centre) @ self.whitening)
