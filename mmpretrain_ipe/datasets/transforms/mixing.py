"""Mixup and CutMix for whole batches, with every target mixed alike."""

import torch
from mmpretrain.registry import BATCH_AUGMENTS
from torch import Tensor, nn
from torch.distributions import Dirichlet


def box_mask(height: int, width: int, area: Tensor) -> Tensor:
    """A random box ``(H, W)`` of ones that covers the share ``area``, less what the edges cut."""
    centre = torch.rand(2, device=area.device)
    rows, columns = (
        ((torch.arange(size, device=area.device) + 0.5) / size - middle).abs() < area.sqrt() / 2
        for size, middle in zip((height, width), centre, strict=True)
    )
    return (rows[:, None] & columns).float()


@BATCH_AUGMENTS.register_module()
class BatchMix(nn.Module):
    """Mix each sample with its neighbour in the shuffled batch.

    Args:
        alpha: Mixup's share is drawn from Beta(alpha, alpha).
        cutmix: The share of steps that paste a box of uniformly random area instead.
    """

    concentration: Tensor

    def __init__(self, alpha: float = 0.4, cutmix: float = 0.0) -> None:
        super().__init__()
        self.cutmix = cutmix
        self.register_buffer("concentration", torch.full((2,), float(alpha)), persistent=False)

    def forward(
        self, inputs: Tensor, targets: dict[str, Tensor]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Mix images or features ``(N, ...)``, and each target ``(N, K)`` by the same share."""
        weight = Dirichlet(self.concentration, validate_args=False).sample()[0]
        if self.cutmix and inputs.ndim == 4:
            coin, area = torch.rand(2, device=inputs.device)
            box = box_mask(inputs.shape[2], inputs.shape[3], area)
            weight = torch.where(coin < self.cutmix, box, weight)
        share = weight.mean()
        mixed = {name: t.lerp(t.roll(1, 0), share) for name, t in targets.items()}
        return inputs.lerp(inputs.roll(1, 0), weight), mixed
