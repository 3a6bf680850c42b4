"""Random changes to whole batches of images ``(N, 3, H, W)`` with values from 0 to 1.

Each image draws its own change. Nothing here depends on a drawn value in Python, so a step that
uses these can be captured as a CUDA graph.
"""

import math

import torch
from mmpretrain.registry import BATCH_AUGMENTS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.datasets.transforms.pixels import mirror


def _signed(images: Tensor) -> Tensor:
    """One number from -1 to 1 for each image."""
    return torch.empty(len(images), device=images.device).uniform_(-1, 1)


def warp(images: Tensor, rows: list[list[Tensor]], mode: str = "bilinear") -> Tensor:
    """Sample each image through its own 2 x 3 matrix, whose entries have shape ``(N,)``."""
    matrix = torch.stack([entry for row in rows for entry in row], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, mode=mode, align_corners=False)


@BATCH_AUGMENTS.register_module()
class BatchCrop(nn.Module):
    """Pad with ``padding`` black pixels and crop back to the same size at a random place."""

    def __init__(self, padding: int = 4) -> None:
        super().__init__()
        self.padding = padding

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        x, y = torch.randint(-self.padding, self.padding + 1, (2, count), device=images.device)
        one, zero = images.new_ones(count), images.new_zeros(count)
        return warp(
            images, [[one, zero, x * (2 / width)], [zero, one, y * (2 / height)]], "nearest"
        )


@BATCH_AUGMENTS.register_module()
class BatchFlip(nn.Module):
    """Mirror half of the images left to right, possibly in place.

    Args:
        vertical: Also mirror half of them top to bottom, for images that have no up or down.
    """

    def __init__(self, vertical: bool = False) -> None:
        super().__init__()
        self.vertical = vertical

    def forward(self, images: Tensor) -> Tensor:
        images = mirror(images, _signed(images) > 0)
        if not self.vertical:
            return images
        return torch.where(_signed(images).view(-1, 1, 1, 1) > 0, images.flip(-2), images)


@BATCH_AUGMENTS.register_module()
class BatchBrightness(nn.Module):
    """Brighten or darken by up to the share ``change``."""

    def __init__(self, change: float = 0.2) -> None:
        super().__init__()
        self.change = change

    def forward(self, images: Tensor) -> Tensor:
        return (images * (1 + self.change * _signed(images)).view(-1, 1, 1, 1)).clamp_(max=1)


@BATCH_AUGMENTS.register_module()
class BatchRotate(nn.Module):
    """Rotate by up to ``degrees`` either way, taking the nearest pixel as torchvision does."""

    def __init__(self, degrees: float = 15.0) -> None:
        super().__init__()
        self.radians = math.radians(degrees)

    def forward(self, images: Tensor) -> Tensor:
        angle = _signed(images) * self.radians
        cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
        aspect = images.shape[2] / images.shape[3]
        return warp(images, [[cos, -sin * aspect, zero], [sin / aspect, cos, zero]], "nearest")


OPERATIONS = (
    *("rotate", "shear_x", "shear_y", "shift_x", "shift_y"),
    *("brightness", "saturation", "contrast", "sharpness"),
    *("solarize", "posterize", "autocontrast", "none"),
)


def apply_operations(images: Tensor, strengths: Tensor) -> Tensor:
    """Apply each of ``OPERATIONS`` at its strength from -1 to 1, shape ``(13, N)``; 0 skips it."""
    rotate, shear_x, shear_y, shift_x, shift_y = strengths[:5]
    brightness, saturation, contrast, sharpness, solarize, posterize, autocontrast = strengths[
        5:12, :, None, None, None
    ]
    angle = rotate * math.radians(30)
    cos, sin = angle.cos(), angle.sin()
    # The grid spans 2 units, so a shift of 0.5 is a quarter of the image.
    images = warp(
        images, [[cos, 0.3 * shear_x - sin, shift_x / 2], [0.3 * shear_y + sin, cos, shift_y / 2]]
    )
    red, green, blue = images.split(1, dim=1)
    grey = 0.299 * red + 0.587 * green + 0.114 * blue
    blurred = F.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
    change = (
        brightness * images
        + saturation * (images - grey)
        + contrast * (images - grey.mean((2, 3), keepdim=True))
        + sharpness * (images - blurred)
    )
    images = (images + 0.9 * change).clamp(0, 1)
    images = torch.where(images > 1 - solarize.abs(), 1 - images, images)
    step = 2 ** (posterize.abs() * 6).round() / 255
    images = torch.where(posterize != 0, (images / step + 1e-4).floor() * step, images)
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where((autocontrast != 0) & (high > low), (images - low) / (high - low), images)


@BATCH_AUGMENTS.register_module()
class BatchRandomOperation(nn.Module):
    """Give each image one of ``OPERATIONS``, at a random share of ``strength``."""

    def __init__(self, strength: float = 1.0) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, images: Tensor) -> Tensor:
        choice = torch.randint(len(OPERATIONS), (len(images),), device=images.device)
        chosen = choice == torch.arange(len(OPERATIONS), device=images.device)[:, None]
        return apply_operations(images, chosen * _signed(images) * self.strength)
