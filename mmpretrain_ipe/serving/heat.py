"""A heat map of what decided a label, found by covering one part of the image after another.

This needs only the model's answers, so it is true to any backbone and any head.
"""

from itertools import product

import numpy as np
from PIL import Image
from torch import Tensor

# A cover is 2 x 2 cells of a grid, and moves a cell at a time: 36 passes of the backbone.
_CELLS, _COVER = 7, 2
_CORNERS = list(product(range(_CELLS - _COVER + 1), repeat=2))
# Full heat takes a fall in log odds of at least this, and of this share of the label's own.
# Otherwise the noise on an image that is clear all over would look like evidence.
_LEAST_FALL, _LEAST_SHARE = 1.0, 0.5
_SIDE = 224
# Three levels of heat, and their red, green, blue and opacity.
_LEVELS = (0.15, 0.5, 1)
_COLOURS = np.array([[255, 214, 0, 0], [255, 160, 0, 110], [224, 20, 20, 170]])


def covered(pixels: np.ndarray) -> list[np.ndarray]:
    """The image ``(H, W, 3)``, then its copies with a square in the image's median colour."""
    rows, columns = (np.linspace(0, n, _CELLS + 1).round().astype(int) for n in pixels.shape[:2])
    colour, copies = np.median(pixels, (0, 1)), [pixels]
    for row, column in _CORNERS:
        copy = pixels.copy()
        copy[rows[row] : rows[row + _COVER], columns[column] : columns[column + _COVER]] = colour
        copies.append(copy)
    return copies


def heat_of(probabilities: Tensor, label: int) -> np.ndarray:
    """How far covering each cell lowers a label's odds, from 0 to 1, shape ``(7, 7)``.

    Args:
        probabilities: Of the images from :func:`covered`, shape ``(37, C)``.
    """
    chances = probabilities.double().numpy().clip(1e-38)
    odds = np.log(chances[:, label]) - np.log(np.delete(chances, label, 1).sum(1))
    falls, covers = np.zeros((2, _CELLS, _CELLS))
    # Any cover makes an image a little stranger, so the usual one is the reference.
    for (row, column), fall in zip(_CORNERS, np.median(odds[1:]) - odds[1:], strict=True):
        cells = np.s_[row : row + _COVER, column : column + _COVER]
        falls[cells] += fall
        covers[cells] += 1
    heat = (falls / covers).clip(0)
    return heat / max(heat.max(), _LEAST_FALL, _LEAST_SHARE * odds[0])


def is_faint(heat: np.ndarray) -> bool:
    """Whether no one part decides."""
    return bool(heat.max() < _LEVELS[1])


def overlay(heat: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """Draw the heat as a transparent picture in the proportions of an image of this size."""
    width, height = (max(1, round(_SIDE * side / max(size))) for side in size)
    smooth = Image.fromarray(heat.astype(np.float32)).resize(
        (width, height), Image.Resampling.BICUBIC
    )
    bands = [np.interp(np.asarray(smooth), _LEVELS, band) for band in _COLOURS.T]
    return Image.fromarray(np.dstack(bands).astype(np.uint8))
