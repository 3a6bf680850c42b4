"""Transforms that decode an image, most of them straight to the size that the backbone takes.

They read ``results["img_path"]``, or the BGR array ``results["img"]`` when there is no path, and
set ``results["img"]`` to BGR ``uint8``. Their argument ``decoding`` holds the attributes of a
:class:`~mmpretrain_ipe.fileio.decoding.Decoding`; training fills in those that a config leaves out.
"""

import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose
from mmpretrain.registry import TRANSFORMS
from PIL import Image

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import DEFAULT, Decoding
from mmpretrain_ipe.fileio.images import decode, load_image, open_image, swap_red_and_blue

_LOG_ASPECT = math.log(4 / 3)


@TRANSFORMS.register_module()
class LoadWholeImage(BaseTransform):
    """Decode at full size. It replaces ``LoadImageFromFile`` for files that MMCV would misread."""

    deterministic = True

    def __init__(self, decoding: Mapping[str, Any] | None = None) -> None:
        self.decoding = Decoding(**decoding or {})

    def transform(self, results: dict) -> dict:
        if path := results.get("img_path"):
            image = load_image(path, decoding=self.decoding)
        else:
            image = from_bgr(results["img"], self.decoding)
        results["ori_shape"] = image.height, image.width
        return _store(results, cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR))


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Scale the central square of an image, or the whole image, to a square.

    Args:
        size: The side of the result, in pixels. Left out, it is a ``TimmFeatures`` backbone's.
        crop_ratio: The share of the short side that is kept.
        whole: Keep all of the long side too, by squeezing it.
    """

    deterministic = True

    def __init__(
        self,
        size: int = 168,
        crop_ratio: float = 1.0,
        decoding: Mapping[str, Any] | None = None,
        whole: bool = False,
    ) -> None:
        if size < 1 or not 0 < crop_ratio <= 1:
            raise UserError("LoadImage needs a positive size and a crop_ratio in (0, 1].")
        if whole and crop_ratio < 1:
            raise UserError("LoadImage cannot crop and keep the whole image. Set whole=False.")
        self.size = size
        self.crop_ratio = crop_ratio
        self.whole = whole
        self.decoding = Decoding(**decoding or {})

    def transform(self, results: dict) -> dict:
        if path := results.get("img_path"):
            image = load_image(path, math.ceil(self.size / self.crop_ratio), self.decoding)
        elif self._fits(results["img"]):
            return _store(results, results["img"])
        else:
            image = from_bgr(results["img"], self.decoding)
        side = min(image.size) * self.crop_ratio
        left, top = (image.width - side) / 2, (image.height - side) / 2
        box = None if self.whole else (left, top, left + side, top + side)
        image = image.resize((self.size, self.size), Image.Resampling.BICUBIC, box)
        return _store(results, cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR))

    def _fits(self, pixels: np.ndarray) -> bool:
        square = pixels.shape == (self.size, self.size, 3)
        return square and pixels.dtype == np.uint8 and self.crop_ratio == 1

    def __repr__(self) -> str:
        return f"LoadImage(size={self.size}, crop_ratio={self.crop_ratio}, whole={self.whole})"


@TRANSFORMS.register_module()
class LoadRandomCrop(BaseTransform):
    """A random resized crop that decodes a JPEG no larger than the crop needs.

    Args:
        size: The side of the result, in pixels.
        scale: The least and the greatest share of the image's area that the crop covers.
    """

    def __init__(
        self,
        size: int,
        scale: tuple[float, float] = (0.08, 1.0),
        decoding: Mapping[str, Any] | None = None,
    ) -> None:
        if size < 1 or len(scale) != 2 or not 0 < scale[0] <= scale[1] <= 1:
            raise UserError("LoadRandomCrop needs a positive size and a scale range within (0, 1].")
        self.size = size
        self.scale = scale
        self.decoding = Decoding(**decoding or {})

    def transform(self, results: dict) -> dict:
        if path := results.get("img_path"):
            image, (width, height) = self._decode_for_crop(path)
        else:
            image = from_bgr(results["img"], self.decoding)
            width, height = random_extent(image.width / image.height, self.scale)
        wide, high = max(1, round(width * image.width)), max(1, round(height * image.height))
        left = int(np.random.random() * (image.width - wide + 1))
        top = int(np.random.random() * (image.height - high + 1))
        return _store(results, _quick_cut(image, (left, top, left + wide, top + high), self.size))

    def _decode_for_crop(self, path: str) -> tuple[Image.Image, tuple[float, float]]:
        with open_image(path) as header:
            full_width, full_height = header.size
            width, height = random_extent(full_width / full_height, self.scale)
            crop_side = min(width * full_width, height * full_height)
            image = decode(
                header, math.ceil(min(header.size) * self.size / crop_side), self.decoding
            )
        turned = (image.width > image.height) != (full_width > full_height)  # By its EXIF tag.
        return image, ((height, width) if turned else (width, height))

    def __repr__(self) -> str:
        return f"LoadRandomCrop(size={self.size}, scale={self.scale})"


def decoding_of(pipeline: Compose) -> Decoding:
    """The decoding with which a built pipeline reads images."""
    loaders = LoadImage | LoadRandomCrop | LoadWholeImage
    return next((s.decoding for s in pipeline.transforms if isinstance(s, loaders)), DEFAULT)


def random_extent(aspect: float, scale: tuple[float, float]) -> tuple[float, float]:
    """Draw the shape of a crop whose sides are within 3:4 and 4:3 of each other.

    Args:
        aspect: The image's width over its height.
        scale: The range of the share of the image's area that the crop covers.

    Returns:
        The crop's width and height as shares of the image's. If ten draws do not fit into the
        image, the largest crop that does.
    """
    for _ in range(10):
        area = np.random.uniform(*scale)
        stretch = math.exp(np.random.uniform(-_LOG_ASPECT, _LOG_ASPECT)) / aspect
        width, height = math.sqrt(area * stretch), math.sqrt(area / stretch)
        if width <= 1 and height <= 1:
            return width, height
    return min(1, 4 / 3 / aspect), min(1, 4 / 3 * aspect)


def from_bgr(pixels: np.ndarray, decoding: Decoding = DEFAULT) -> Image.Image:
    """Read an array in OpenCV's channel order as :func:`load_image` reads an RGB one."""
    return load_image(swap_red_and_blue(pixels), decoding=decoding)


def _quick_cut(image: Image.Image, box: tuple[int, int, int, int], size: int) -> np.ndarray:
    """Average whole blocks of pixels, then interpolate linearly by a factor below two.

    OpenCV does not antialias, which so small a step can do without, and is far faster than Pillow.
    """
    factors = (max(1, (box[2] - box[0]) // size), max(1, (box[3] - box[1]) // size))
    crop = image.crop(box) if factors == (1, 1) else image.reduce(factors, box)
    # With its fourth byte, a pixel is copied out of Pillow as it lies in memory.
    pixels = np.frombuffer(crop.tobytes("raw", "RGBX"), np.uint8).reshape(crop.height, -1, 4)
    return cv2.cvtColor(cv2.resize(pixels, (size, size)), cv2.COLOR_RGBA2BGR)


def _store(results: dict, pixels: np.ndarray) -> dict:
    results["img"] = pixels
    results["img_shape"] = pixels.shape[:2]
    return results
