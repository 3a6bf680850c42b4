"""Scoring with generated classifiers whose weights are never formed.

Their products and norms follow from the factors of ``W + U @ core @ V``, so a new preference costs
O(N * C * rank) and not O(N * C * D).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from mmpretrain_ipe.models.heads.projection import project


class GeneratedExperts:
    """The experts' logits for some images, as a function of the preference vector.

    Args:
        unit: Each expert's unit features, shape ``(E, N, D)``.
        weight: W, shape ``(E, C, D)``.
        up: U, shape ``(E, C, rank)``.
        down: V, shape ``(E, rank, D)``.
        generate: Maps a vector to the cores ``(E, rank, rank)`` and the biases ``(E, 1, C)``.
        scale: Factor on the cosines.
    """

    def __init__(
        self,
        unit: Tensor,
        weight: Tensor,
        up: Tensor,
        down: Tensor,
        generate: Callable[[Tensor], tuple[Tensor, Tensor]],
        scale: float,
    ) -> None:
        self.up, self.generate, self.scale = up, generate, scale
        self.base, self.reduced = project(unit, weight), unit @ down.mT
        self.base_norms = torch.linalg.vector_norm(weight, dim=-1).square()
        self.overlap, self.gram = project(down, weight).mT.contiguous(), down @ down.mT

    def __call__(self, vector: Tensor) -> Tensor:
        """Each expert's logits, shape ``(E, N, C)``."""
        up, factor, bias = self._terms(vector)
        return torch.addcmul(bias, torch.baddbmm(self.base, self.reduced, up.mT), factor)

    def joint(self, vector: Tensor, shares: Tensor) -> Tensor:
        """Their sum by ``shares`` ``(E,)``, shape ``(N, C)``, in a third of the memory."""
        up, factor, bias = self._terms(vector)
        factor = factor * shares[:, None, None]
        reduced, up = (x.transpose(0, 1).flatten(1) for x in (self.reduced, up * factor.mT))
        joint = torch.addmm(shares @ bias[:, 0], reduced, up.T)
        for base, own in zip(self.base, factor, strict=True):
            joint.addcmul_(base, own)
        return joint

    def _terms(self, vector: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``U @ core``, the scale over each generated weight's norm, and the bias."""
        core, bias = self.generate(vector)
        up = self.up @ core
        norms = self.base_norms + (up * (2 * self.overlap + up @ self.gram)).sum(-1)
        return up, self.scale * norms.clamp(min=1e-12).rsqrt()[:, None], bias


def joint_logits(
    experts: Callable[[Tensor], Tensor], vector: Tensor, shares: Tensor | None = None
) -> Tensor:
    """Sum any head's experts by ``shares`` ``(E,)``, or take their mean. Shape ``(N, C)``."""
    if isinstance(experts, GeneratedExperts):
        count = len(experts.base)
        even = experts.base.new_full((count,), 1 / count)
        return experts.joint(vector, even if shares is None else shares.to(even))
    each = experts(vector)
    return each.mean(0) if shares is None else torch.tensordot(shares.to(each), each, 1)
