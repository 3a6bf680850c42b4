"""LDAM-DRW (Cao et al., NeurIPS 2019), and RIDE without routing (Wang et al., ICLR 2021)."""

from collections.abc import Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.models.heads.expert_head import ExpertHead
from mmpretrain_ipe.preference.prior import training_prior

_EFFECTIVE_NUMBER_BETA = 0.9999


def margin_loss(logits: Tensor, targets: Tensor, margins: Tensor, weights: Tensor) -> Tensor:
    """Weighted cross-entropy with a margin taken off the label's logit, shape ``(E,)``.

    A mixed image counts once for each of its labels, by that label's share.

    Args:
        logits: Shape ``(E, N, C)``.
        targets: Soft targets, shape ``(N, C)``.
        margins: Shape ``(C,)``.
        weights: Shape ``(C,)``. The loss is divided by the batch's total weight.
    """
    # Lowering one logit by m scales the softmax's sum by 1 - p + p * exp(-m). Near p = 1 that
    # is too small for float32.
    logs, margins = logits.double().log_softmax(-1), margins.double()
    each = margins - logs + torch.log1p(logs.exp() * torch.expm1(-margins))
    weighted = targets * weights
    return (weighted * each.float()).sum((1, 2)) / weighted.sum()


def diversity(logits: Tensor, temperatures: Tensor) -> Tensor:
    """mean(T)² · KL from the experts' detached mean to each of ``(E, N, C)``, shape ``(E,)``."""
    experts = (logits / temperatures).log_softmax(-1)
    joint = (logits.detach().mean(0) / temperatures).log_softmax(-1).expand_as(experts)
    divergence = F.kl_div(experts, joint, reduction="none", log_target=True)
    return temperatures.mean() ** 2 * divergence.sum(-1).mean(1)


@MODELS.register_module()
class LDAMHead(ExpertHead):
    """A cosine classifier with wider margins for rarer classes, and deferred re-weighting (DRW).

    Args:
        margin: The rarest class's margin, as a cosine.
        reweight_from: The share of the run after which classes are weighted by the inverse of
            their effective number of images.
    """

    margins: Tensor
    class_weights: Tensor
    reweighting: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        margin: float = 0.5,
        reweight_from: float = 0.8,
        scale: float = 30.0,
        num_experts: int = 1,
    ) -> None:
        super().__init__(in_channels, class_counts, taus=(0.0,) * num_experts, scale=scale)
        self.reweight_from = reweight_from
        self.prior_exponent = 0.0  # The margins and weights make up for the prior.
        counts = torch.tensor(class_counts, dtype=torch.float64).clamp(min=1)
        margins = scale * margin * (counts.min() / counts) ** 0.25
        weights = 1 / (1 - _EFFECTIVE_NUMBER_BETA**counts)
        self.register_buffer("margins", margins.float(), persistent=False)
        self.register_buffer("class_weights", weights.float(), persistent=False)
        # A tensor, so that a captured CUDA graph sees it change.
        self.register_buffer("reweighting", torch.tensor(False), persistent=False)

    def set_progress(self, done: float) -> None:
        self.reweighting.fill_(done >= self.reweight_from)

    def losses(
        self, feats: Tensor | Sequence[Tensor], targets: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        logits = self.training_logits(feats)
        weights = torch.where(self.reweighting, self.class_weights, 1.0)
        return {"loss": margin_loss(logits, targets, self.margins, weights).sum()}, logits


@MODELS.register_module()
class RIDEHead(LDAMHead):
    """LDAM-DRW experts that are pushed apart, and predict by their mean.

    Args:
        diversity: Weight of the divergence between each expert and the mean, which is raised.
        **ldam_args: The other arguments of :class:`LDAMHead`.
    """

    temperatures: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        diversity: float = 0.45,
        num_experts: int = 3,
        **ldam_args: Any,
    ) -> None:
        super().__init__(in_channels, class_counts, num_experts=num_experts, **ldam_args)
        self.diversity = diversity
        prior = training_prior(torch.tensor(class_counts)).exp()
        temperatures = 0.95 + 0.05 * len(prior) * prior
        self.register_buffer("temperatures", temperatures / temperatures.max(), persistent=False)

    def losses(
        self, feats: Tensor | Sequence[Tensor], targets: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        losses, logits = super().losses(feats, targets)
        temperatures = torch.where(self.reweighting, self.temperatures, 1.0)
        losses["loss_diversity"] = -self.diversity * diversity(logits, temperatures).sum()
        return losses, logits
