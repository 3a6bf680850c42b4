"""Pulling a network's features toward CLIP's image embeddings."""

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F


@MODELS.register_module()
class FeatureDistillationLoss(nn.Module):
    """One minus the cosine between a linear map of each expert's unit feature and an embedding.

    Args:
        in_channels: Width of a feature. The classifier fills this in.
        embed_dims: Width of the embedding.
        num_experts: How many maps to learn.
        loss_weight: A factor on the result.
    """

    def __init__(
        self,
        in_channels: int,
        embed_dims: int = 512,
        num_experts: int = 3,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.loss_weight = loss_weight
        self.maps = nn.Parameter(
            torch.randn(num_experts, in_channels, embed_dims) / embed_dims**0.5
        )

    def forward(self, features: Tensor, embeddings: Tensor) -> Tensor:
        """Compare features ``(N, D)`` or ``(N, E, D)`` with embeddings ``(N, embed_dims)``."""
        unit = F.normalize(features, dim=-1)
        mapped = (unit.transpose(0, 1) if unit.ndim == 3 else unit) @ self.maps
        return self.loss_weight * (1 - F.cosine_similarity(mapped, embeddings[None], dim=-1)).mean()
