"""How the values that a file stores become the 8-bit RGB that a model sees."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from mmpretrain_ipe.errors import UserError

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
FULL_RANGE = (0, 65535)


@dataclass(frozen=True)
class Decoding:
    """What is the same for all images of a data set. Training finds it, and the model keeps it.

    Attributes:
        value_range: The values that are black and white in images of more than 8 bits. Without
            one, 16 bits span their whole range, and other types the first usual range that fits.
        background: The RGB colour behind transparent parts. Without one it is white.
    """

    value_range: tuple[float, float] | None = None
    background: Colour | None = None

    def __post_init__(self) -> None:
        if self.value_range is not None:
            limits = _numbers(self.value_range)
            if len(limits) != 2 or limits[0] >= limits[1]:
                raise UserError("value_range needs black and then white, such as [0,4095].")
            object.__setattr__(self, "value_range", limits)
        if self.background is not None:
            colour = _numbers(self.background)
            if len(colour) != 3 or not all(level in range(256) for level in colour):
                raise UserError("background needs three levels from 0 to 255, such as [0,0,0].")
            object.__setattr__(self, "background", tuple(map(int, colour)))

    def settings(self) -> dict[str, Any]:
        """The attributes that are set, as a config holds them."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def to_rgb(self, stored: Image.Image | np.ndarray) -> Image.Image:
        """Convert an 8-bit image, or an array ``(H, W)`` or ``(H, W, C)`` of any type."""
        image = Image.fromarray(self.to_bytes(stored)) if isinstance(stored, np.ndarray) else stored
        if image.has_transparency_data:
            behind = Image.new("RGBA", image.size, self.background or WHITE)
            image = Image.alpha_composite(behind, image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")

    def to_bytes(self, pixels: np.ndarray) -> np.ndarray:
        """Scale to ``uint8``. Values outside the range are clipped, and NaN becomes black."""
        if pixels.dtype in (np.uint8, bool) or self.value_range is None:
            return _by_type(pixels)
        black, white = self.value_range
        levels = (pixels.astype(np.float32) - black) * (256 / (white - black))
        scaled = np.nan_to_num(levels, copy=False).clip(0, 255).astype(np.uint8)
        if has_alpha(pixels):
            scaled[..., -1] = _by_type(pixels[..., -1])
        return scaled


DEFAULT = Decoding()


def has_alpha(pixels: np.ndarray) -> bool:
    """Tell whether an array's channels are gray and alpha, or RGBA."""
    return pixels.ndim == 3 and pixels.shape[2] in (2, 4)


def without_alpha(pixels: np.ndarray) -> np.ndarray:
    """The gray or colour channels of an array."""
    return pixels[..., :-1] if has_alpha(pixels) else pixels


def _by_type(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        return (pixels >> 8).astype(np.uint8)
    ranges = (255, 65535) if pixels.dtype.kind in "iu" else (1, 255, 65535)
    if not 0 <= pixels.min() <= pixels.max() <= ranges[-1]:
        raise ValueError("its pixel values are not between 0 and 65535")
    white = next(top for top in ranges if pixels.max() <= top)
    return np.rint(pixels.astype(np.float32) * (255 / white)).astype(np.uint8)


def _numbers(values: Any) -> tuple[Any, ...]:
    """A list of finite numbers as a tuple. Anything else gives an empty one."""
    listed = tuple(values) if isinstance(values, list | tuple) else ()
    return listed if all(isinstance(each, Real) and math.isfinite(each) for each in listed) else ()
