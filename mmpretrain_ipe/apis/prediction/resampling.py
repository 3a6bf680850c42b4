"""A test pipeline's resize and crop as two matrix products, which any ONNX runtime can do.

ONNX's own Resize matches neither Pillow's fractional crop box nor its rounding between the passes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.dataset import Compose
from torch import Tensor, nn

from mmpretrain_ipe.datasets.transforms.loading import LoadImage

#: From an image's (height, width), where the crop starts and how long it is, each shape ``(2,)``.
Window = Callable[[Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Filter:
    """How a library interpolates.

    Attributes:
        cubic: The parameter of a cubic kernel, or None for a linear one.
        pillow: Pillow widens the kernel when it shrinks, and rounds after each pass. OpenCV does
            neither, and repeats the border.
    """

    cubic: float | None
    pillow: bool

    def kernel(self, distance: Tensor) -> Tensor:
        """The weight of a pixel at this distance from the point that is sampled."""
        x, a = distance.abs(), self.cubic
        if a is None:
            return (1 - x).clamp(min=0)
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
        return torch.where(x < 1, near, far * (x < 2))


_FULL_SIZE = ("LoadImageFromFile", "LoadWholeImage")
_FILTERS = {
    ("pillow", "bicubic"): Filter(-0.5, pillow=True),
    ("pillow", "bilinear"): Filter(None, pillow=True),
    ("cv2", "bilinear"): Filter(None, pillow=False),
}


class Resampler(nn.Module):
    """Maps ``uint8`` images ``(N, H, W, 3)`` of any size to floats ``(N, 3, *size)``."""

    def __init__(self, size: tuple[int, ...], window: Window, interpolation: Filter) -> None:
        super().__init__()
        self.size, self.window, self.filter = size, window, interpolation

    def forward(self, images: Tensor) -> Tensor:
        centres = [torch.arange(images.shape[axis], dtype=torch.float32) + 0.5 for axis in (1, 2)]
        start, extent = self.window(torch.stack([axis[-1] + 0.5 for axis in centres]))
        rows, columns = (
            self._weights(centres[i], start[i], extent[i] / self.size[i], self.size[i])
            for i in range(2)
        )
        narrow = images.permute(0, 3, 1, 2).float() @ columns.T
        return _to_bytes(rows @ (_to_bytes(narrow) if self.filter.pillow else narrow))

    def _weights(self, centres: Tensor, start: Tensor, step: Tensor, size: int) -> Tensor:
        distance = centres - (start + (torch.arange(size) + 0.5) * step)[:, None]
        weights = self.filter.kernel(
            distance / step.clamp(min=1) if self.filter.pillow else distance
        )
        return weights / weights.sum(1, keepdim=True)


def resampler_for(pipeline: Compose, size: tuple[int, ...]) -> Resampler | None:
    """Imitate a pipeline, or give None if its steps are not of a kind that can be imitated."""
    steps: list[Any] = [s for s in pipeline.transforms if type(s).__name__ not in _FULL_SIZE]
    kinds = [type(step).__name__ for step in steps]
    if kinds == [LoadImage.__name__]:
        window: Window = _whole if steps[0].whole else _central_square(steps[0].crop_ratio)
        return Resampler(size, window, _FILTERS["pillow", "bicubic"])
    if kinds == ["Resize"] and not steps[0].keep_ratio and steps[0].scale:
        window = _whole
    elif kinds == ["ResizeEdge", "CenterCrop"] and steps[0].edge == "short":
        if steps[0].scale < max(size):
            return None
        window = _centre_of_scaled(steps[0].scale, size)
    else:
        return None
    interpolation = _FILTERS.get((steps[0].backend, steps[0].interpolation))
    return None if interpolation is None else Resampler(size, window, interpolation)


def _whole(shape: Tensor) -> tuple[Tensor, Tensor]:
    return shape * 0, shape


def _central_square(ratio: float) -> Window:
    def window(shape: Tensor) -> tuple[Tensor, Tensor]:
        side = (shape.amin(0) * ratio).expand(2)
        return (shape - side) / 2, side

    return window


def _centre_of_scaled(short_side: int, size: tuple[int, ...]) -> Window:
    def window(shape: Tensor) -> tuple[Tensor, Tensor]:
        scaled, crop = (short_side * shape / shape.amin(0)).floor(), torch.tensor(size)
        step = shape / scaled
        return ((scaled - crop) / 2).round() * step, crop * step

    return window


def _to_bytes(pixels: Tensor) -> Tensor:
    return (pixels + 0.5).floor().clamp(0, 255)
