"""ResLT's head (Cui et al., TPAMI 2022): residual branches for the rarer classes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.features import last_feature
from mmpretrain_ipe.models.heads.expert_head import ExpertHead
from mmpretrain_ipe.preference.prior import class_positions


def branch_loss(logits: Tensor, targets: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy averaged over the pairs of a branch and an image of one of its classes.

    A mixed image counts for a branch by the share of its target that the branch's classes hold.

    Args:
        logits: Shape ``(B, N, C)``.
        targets: Soft targets, shape ``(N, C)``.
        masks: 1 for each branch's classes, shape ``(B, C)``.
    """
    active = targets * masks[:, None]
    return -(active * logits.log_softmax(-1)).sum() / active.sum()


@MODELS.register_module()
class ResLTHead(ExpertHead):
    """Batch-norm branches that share one linear classifier, and predict by their sum.

    The branches normalise the pooled feature, so that the head fits any backbone.

    Args:
        beta: Weight of the branches' own loss. The loss of their sum has the rest.
        starts: For each further branch, the place from 0 (most frequent) to 1 (rarest) at which its
            classes begin. The first branch has all classes.
    """

    masks: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        beta: float = 0.99,
        starts: Sequence[float] = (0.35, 0.7),
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        if not all(0 <= share <= 1 for share in (beta, *starts)):
            raise UserError("ResLTHead's beta and starts are shares. Give numbers from 0 to 1.")
        super().__init__(in_channels, class_counts, taus=(0.0,), init_cfg=init_cfg)
        self.beta = beta
        self.prior_exponent = 0.0  # The branches make up for the prior.
        self.bias = nn.Parameter(torch.zeros(len(class_counts)))
        masks = (
            class_positions(torch.as_tensor(class_counts)) >= torch.tensor([0, *starts])[:, None]
        )
        self.register_buffer("masks", masks.float(), persistent=False)
        self.norms = nn.ModuleList(nn.BatchNorm1d(in_channels) for _ in masks)

    def branches(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        """Each branch's logits, shape ``(B, N, C)``."""
        feature = last_feature(feats)
        if feature.ndim != 2:
            raise UserError(
                "ResLTHead takes one feature an image. Set the backbone's num_experts=1."
            )
        normalised = torch.stack([norm(feature) for norm in self.norms])
        return F.linear(normalised, self.weight[0], self.bias)

    def experts(self, feats: Tensor | Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        logits = self.branches(feats).sum(0, keepdim=True)
        return lambda vector: logits

    def losses(
        self, feats: Tensor | Sequence[Tensor], targets: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        each = self.branches(feats)
        joint = each.sum(0)
        own = branch_loss(each, targets, self.masks)
        loss = self.beta * own + (1 - self.beta) * F.cross_entropy(joint, targets)
        return {"loss": loss}, joint[None]
