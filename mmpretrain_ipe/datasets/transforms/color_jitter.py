"""Colour jitter for whole batches of RGB images ``(N, 3, H, W)`` with values from 0 to 1."""

import torch
from mmpretrain.registry import BATCH_AUGMENTS
from torch import Tensor, nn
from torchvision.transforms.functional import rgb_to_grayscale


def adjust_colors(images: Tensor, factors: Tensor) -> Tensor:
    """Scale each image's brightness, contrast and saturation, in turn, by factors ``(3, N)``."""
    brightness, contrast, saturation = factors[..., None, None, None]
    images = (images * brightness).clamp_(0, 1)
    images = rgb_to_grayscale(images).mean((2, 3), keepdim=True).lerp(images, contrast).clamp_(0, 1)
    return rgb_to_grayscale(images).lerp(images, saturation).clamp_(0, 1)


@BATCH_AUGMENTS.register_module()
class BatchColorJitter(nn.Module):
    """Change each image's brightness, contrast and saturation by up to the share ``strength``."""

    def __init__(self, strength: float = 0.4) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, images: Tensor) -> Tensor:
        factors = torch.empty(3, len(images), device=images.device)
        return adjust_colors(images, factors.uniform_(1 - self.strength, 1 + self.strength))
