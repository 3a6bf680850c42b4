"""IPE's head: experts whose parameters a hypernetwork generates from the preference."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.distributions import Dirichlet

from mmpretrain_ipe.models.heads.expert_head import ExpertHead
from mmpretrain_ipe.models.heads.generated import GeneratedExperts
from mmpretrain_ipe.models.heads.hypernetwork import Hypernetwork
from mmpretrain_ipe.preference.prior import class_positions, class_prior


@MODELS.register_module()
class HyperExpertHead(ExpertHead):
    """Expert e classifies by cosine with ``W + U @ core(r) @ V``, plus ``bias(r)``.

    Args:
        rank: Rank of the generated residual.
        prior_bias: Add log q(r) in closed form. Off, the hypernetwork has to learn it.
        conditioned: Whether the loss asks for the prior q(r). Off, nothing ties r to a meaning.
        dirichlet: Concentration of the distribution from which each step draws r.
        **expert_args: The other arguments of :class:`ExpertHead`.
    """

    positions: Tensor
    concentration: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        rank: int = 16,
        prior_bias: bool = True,
        conditioned: bool = True,
        dirichlet: float = 1.2,
        **expert_args: Any,
    ) -> None:
        super().__init__(in_channels, class_counts, **expert_args)
        experts, classes, _ = self.weight.shape
        self.learns_prior = conditioned and not prior_bias
        self.prior_weight.fill_(float(prior_bias))
        self.hypernetwork = Hypernetwork(experts, classes, rank)
        self.up = nn.Parameter(torch.randn(experts, classes, rank) / rank**0.5)
        self.down = nn.Parameter(torch.randn(experts, rank, in_channels) / in_channels**0.5)
        positions = class_positions(torch.as_tensor(class_counts))
        self.register_buffer("positions", positions, persistent=False)
        self.register_buffer("concentration", torch.full((3,), dirichlet), persistent=False)

    def experts(self, feats: Tensor | Sequence[Tensor]) -> Callable[[Tensor], Tensor]:
        return GeneratedExperts(
            self.pre_logits(feats), self.weight, self.up, self.down, self.hypernetwork, self.scale
        )

    def training_logits(self, feats: Tensor | Sequence[Tensor]) -> Tensor:
        vector = Dirichlet(self.concentration, validate_args=False).sample()
        logits = self.experts(feats)(vector)
        return logits - class_prior(vector, self.positions) if self.learns_prior else logits
