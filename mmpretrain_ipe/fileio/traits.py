"""The few numbers about an image from which a data set's decoding is chosen and checked."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mmpretrain_ipe.fileio.decoding import (
    FULL_RANGE,
    WHITE,
    Colour,
    Decoding,
    has_alpha,
    without_alpha,
)
from mmpretrain_ipe.fileio.images import content_digest, open_image, read_file, stored_pixels

#: What may go behind transparent parts, the most natural first.
BACKGROUNDS: tuple[Colour, ...] = (WHITE, (0, 0, 0), (128, 128, 128), (255, 0, 255))
#: An image whose levels differ by no more than this shows nothing.
FAINT = 2
#: The side of the small gray copy by which near-duplicates are recognised.
SKETCH_SIZE = 48
_SAMPLED_PIXELS = 4096


@dataclass(frozen=True, slots=True)
class Traits:
    """What one decoding of a file showed.

    Attributes:
        format: Pillow's name for the file's format.
        spread: The largest difference between two values of one channel, as stored.
        colour: The colour of an 8-bit image that has only one.
        extremes: The least and the greatest value of an image of more than 8 bits.
        bulk: The same without dead and hot pixels.
        stored_as: NumPy's name for the type of its values.
        contrasts: For an image with transparent parts, by how many levels the rest stands out from
            each of ``BACKGROUNDS``.
        sketch: The bytes of a small gray copy, if :func:`examine` made one.
    """

    format: str | None
    spread: float
    colour: Colour | None = None
    extremes: tuple[float, float] | None = None
    bulk: tuple[float, float] | None = None
    stored_as: str = "uint8"
    contrasts: tuple[float, ...] | None = None
    sketch: bytes = field(default=b"", repr=False, compare=False)


def examine(path: str, trusted: Container[int] = ()) -> tuple[int, Traits | None]:
    """Give a file's fingerprint and traits, decoding it as cheaply as will still reveal damage.

    A file whose fingerprint is in ``trusted`` is not decoded, and has no traits.
    """
    content = read_file(path)
    fingerprint = content_digest(content)
    if fingerprint in trusted:
        return fingerprint, None
    with open_image(path, BytesIO(content)) as image:
        stored = stored_pixels(image, min_size=SKETCH_SIZE)
        traits, sketch = traits_of(stored, image.format), _sketch(stored)
    if traits.format == "JPEG" and traits.spread <= FAINT:  # A fine texture needs the full size.
        with open_image(path, BytesIO(content)) as image:
            traits = traits_of(stored_pixels(image), image.format)
    return fingerprint, replace(traits, sketch=sketch)


def traits_of(stored: Image.Image | np.ndarray, format: str | None = None) -> Traits:
    """Measure what :func:`~mmpretrain_ipe.fileio.images.stored_pixels` gave."""
    if isinstance(stored, np.ndarray):
        return _deep_traits(stored, format)
    bands: Any = (stored if stored.mode == "RGB" else stored.convert("RGBA")).getextrema()
    spread = max(high - low for low, high in bands[:3])
    if len(bands) == 4 and bands[3][0] < 255:
        return Traits(format, spread, contrasts=_contrasts(stored))
    return Traits(format, spread, None if spread else (bands[0][0], bands[1][0], bands[2][0]))


def why_lost(traits: Traits, decoding: Decoding) -> str | None:
    """Say why a model's decoding would wipe out what an image shows, if it would."""
    if traits.contrasts:
        contrasts = dict(zip(BACKGROUNDS, traits.contrasts, strict=True))
        if contrasts.get(decoding.background or WHITE, 255) <= FAINT < max(traits.contrasts):
            return "it vanishes on the colour that this model puts behind transparent parts"
    if not traits.bulk or not traits.spread:
        return None
    low, high = traits.bulk
    black, white = decoding.value_range or FULL_RANGE
    if decoding.value_range:  # A dark image within the range may well show an empty scene.
        lost = low < 2 * black - white or high > 2 * white - black
    else:
        lost = traits.stored_as == "uint16" and high < 256
    scales = f"its values go from {low:g} to {high:g}, and this model's from {black:g} to {white:g}"
    return scales if lost else None


def _sketch(stored: Image.Image | np.ndarray) -> bytes:
    if isinstance(stored, np.ndarray):
        values = without_alpha(stored).astype(np.float32)
        known = values[np.abs(values) < 1e30]
        low, high = float(known.min()), float(known.max())
        stored = Decoding((low, high if high > low else low + abs(low) + 1)).to_rgb(stored)
    # On gray, both white and black shapes stay visible.
    gray = Decoding(background=BACKGROUNDS[2]).to_rgb(stored).convert("L")
    return gray.resize(
        (SKETCH_SIZE, SKETCH_SIZE), Image.Resampling.BILINEAR, reducing_gap=3
    ).tobytes()


def _deep_traits(pixels: np.ndarray, format: str | None) -> Traits:
    values = without_alpha(pixels).astype(np.float32)
    # Rasters mark missing data as NaN or as the largest number that the type holds.
    known = np.abs(values) < 1e30
    if not known.any():
        raise ValueError("none of its pixels has a value")
    if not known.all():
        values[~known] = np.median(values[known])
    low, high = float(values.min()), float(values.max())
    smooth = cv2.medianBlur(values, 3)
    contrasts = None
    if has_alpha(pixels):
        own_scale = Decoding((0, max(high, 1)))
        contrasts = traits_of(Image.fromarray(own_scale.to_bytes(pixels))).contrasts
    bulk = float(smooth.min()), float(smooth.max())
    return Traits(format, high - low, None, (low, high), bulk, pixels.dtype.name, contrasts)


def _contrasts(image: Image.Image) -> tuple[float, ...]:
    pixels = np.asarray(image.convert("RGBA")).reshape(-1, 4)
    visible = np.flatnonzero(pixels[:, 3])
    sample = pixels[visible[:: len(visible) // _SAMPLED_PIXELS + 1]].astype(np.float32)
    opacity = sample[:, 3] / 255
    distances = np.abs(sample[:, :3] - np.array(BACKGROUNDS)[:, None]).max(2) * opacity
    return tuple((distances @ opacity / max(opacity.sum(), 1e-9)).tolist())
