"""LADE (Hong et al., CVPR 2021): logits that are regularised toward a likelihood ratio."""

import math
from collections.abc import Sequence

import torch
from mmpretrain.registry import MODELS
from torch import Tensor

from mmpretrain_ipe.models.heads.linear_head import LinearExpertHead
from mmpretrain_ipe.preference.prior import training_prior


def lade_regulariser(logits: Tensor, targets: Tensor, log_prior: Tensor, penalty: float) -> Tensor:
    """The negative Donsker-Varadhan bound of each class, weighted by the prior.

    Args:
        logits: Shape ``(N, C)``.
        targets: Soft targets, shape ``(N, C)``. A mixed image counts for a class by its share.
        log_prior: Shape ``(C,)``.
        penalty: λ, the weight of the squared log-partition.
    """
    images, classes = logits.shape
    own = (targets * logits).sum(0) / targets.sum(0).clamp(min=1)
    partition = logits.logsumexp(0) - log_prior - math.log(images * classes)
    return (log_prior.exp() * (partition + penalty * partition**2 - own)).sum()


@MODELS.register_module()
class LADEHead(LinearExpertHead):
    """A linear classifier with the logit-adjusted loss and :func:`lade_regulariser`.

    Args:
        alpha: Weight of the regulariser.
        penalty: Its λ.
    """

    log_prior: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        alpha: float = 0.1,
        penalty: float = 0.01,
    ) -> None:
        super().__init__(in_channels, class_counts, taus=(1.0,))
        self.alpha, self.penalty = alpha, penalty
        log_prior = training_prior(torch.tensor(class_counts))
        self.register_buffer("log_prior", log_prior, persistent=False)

    def losses(
        self, feats: Tensor | Sequence[Tensor], targets: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        losses, logits = super().losses(feats, targets)
        regulariser = lade_regulariser(logits[0], targets, self.log_prior, self.penalty)
        return losses | {"loss_lade": self.alpha * regulariser}, logits
