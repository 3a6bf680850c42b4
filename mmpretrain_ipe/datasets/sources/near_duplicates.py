"""Finding re-saved copies, frames of a burst and other exposures of one shot, by their pixels.

Two images that are merely alike share their outline, but not their fine detail. So a pair is
compared by phase correlation, which gives detail of every size the same weight and allows for a
shift. It must also stand out from the images that are next most alike, since a fixed camera or a
coarse grid gives all images some detail in common.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.fileio.traits import SKETCH_SIZE
from mmpretrain_ipe.utils.neighbours import in_chunks, join_pairs, nearest

# In cycles an image: the waves that pick candidates, and those that a pair is compared by.
_OUTLINE, _DETAIL = (1, 6), (3, 20)
_CANDIDATES = 5
# A look that is shared by more images than this, or by a sixth of all, is usual and no burst.
_LARGEST_BURST = 50
_RIVALS = 3
# The least phase correlation of a pair, and its least multiple of the rivals'.
_LEAST_MATCH, _LEAST_LEAD = 0.4, 2.5
# An image with little detail matches by its pixels, at this share of the rivals' distance.
_SAME_PIXELS = 0.15
# Frames of a video form a chain, which may not swallow more than this share of a large set.
_LARGEST_SHARE = 0.1
_in_chunks = partial(in_chunks, size=128)


def near_duplicate_groups(sketches: np.ndarray) -> np.ndarray:
    """Give near-duplicates one number, shape ``(N,)``.

    Args:
        sketches: Small gray copies of the images as ``uint8``, shape ``(N, S, S)``.
    """
    count = len(sketches)
    if count <= _RIVALS:
        return np.arange(count)
    images = torch.from_numpy(sketches)
    ranks = min(count - 1, max(_CANDIDATES, min(_LARGEST_BURST, count // 6)) + _RIVALS)
    ranked = nearest(_in_chunks(_outline, images), ranks)[1]
    pairs, rivals = _paired(ranked[:, :_CANDIDATES]), _paired(ranked[:, -_RIVALS:])
    pairs = pairs.sort(1).values.unique(dim=0)

    pixels = _in_chunks(_coarse_pixels, images)
    usual = _distances(pixels, rivals).view(-1, _RIVALS).amin(1)
    linked = _distances(pixels, pairs) < _SAME_PIXELS * usual[pairs].amin(1)

    phases = _in_chunks(_detail, images)
    matches = _matches(phases, pairs)
    close = matches >= _LEAST_MATCH
    usual, involved = torch.zeros(count), pairs[close].unique()
    contests = rivals.view(count, _RIVALS, 2)[involved].flatten(0, 1)
    usual[involved] = _matches(phases, contests).view(-1, _RIVALS).amax(1)
    # Where rivals mostly match, an image whose own do not has only been lucky.
    usual[involved] = usual[involved].clamp(min=usual[involved].median())
    linked |= close & (matches >= _LEAST_LEAD * usual[pairs].amax(1))

    strongest_first = pairs[linked][matches[linked].argsort(descending=True, stable=True)]
    largest = max(2 * _LARGEST_BURST, _LARGEST_SHARE * count)
    return join_pairs(strongest_first.tolist(), count, largest)


def _paired(others: Tensor) -> Tensor:
    """Pair each image with each entry in its row of ``(N, K)``, giving ``(N * K, 2)``."""
    own = torch.arange(len(others))[:, None].expand_as(others)
    return torch.stack([own, others], -1).flatten(0, 1)


def _waves(band: tuple[int, int]) -> Tensor:
    """Mark a band of frequencies in the output of ``rfft2``."""
    cycles = torch.fft.fftfreq(SKETCH_SIZE, 1 / SKETCH_SIZE).abs()
    radius = torch.hypot(cycles[:, None], cycles[: SKETCH_SIZE // 2 + 1])
    return (band[0] <= radius) & (radius <= band[1])


def _phases(images: Tensor, band: tuple[int, int]) -> Tensor:
    """Each wave's phase as a unit vector, shape ``(N, waves, 2)``. A blank image has zeros."""
    # Without a window, every image would share the edges of its frame.
    window = torch.hann_window(SKETCH_SIZE + 2, periodic=False)[1:-1] ** 0.75
    centred = images - images.float().mean((1, 2), keepdim=True)
    spectrum = torch.fft.rfft2(centred * window * window[:, None])
    return torch.view_as_real(spectrum[:, _waves(band)].sgn())


def _outline(images: Tensor) -> Tensor:
    return F.normalize(_phases(images, _OUTLINE).flatten(1))


def _detail(images: Tensor) -> Tensor:
    return _phases(images, _DETAIL).half()


def _coarse_pixels(images: Tensor) -> Tensor:
    """Unit vectors that brightness and contrast do not change."""
    pixels = F.avg_pool2d(images.float(), 3).flatten(1)
    return F.normalize(pixels - pixels.mean(1, keepdim=True))


def _distances(pixels: Tensor, pairs: Tensor) -> Tensor:
    return _in_chunks(lambda part: (pixels[part[:, 0]] - pixels[part[:, 1]]).norm(dim=1), pairs)


def _matches(phases: Tensor, pairs: Tensor) -> Tensor:
    """Each pair's phase correlation at its best shift, from 0 to 1."""
    if not len(pairs):
        return torch.zeros(0)
    waves = _waves(_DETAIL)
    perfect = torch.fft.irfft2(waves.float()).max()

    def peaks(part: Tensor) -> Tensor:
        first, second = torch.view_as_complex(phases[part.T].float())
        spectrum = first.new_zeros(len(part), *waves.shape)
        spectrum[:, waves] = first * second.conj()
        return torch.fft.irfft2(spectrum).amax((1, 2)) / perfect

    return _in_chunks(peaks, pairs)
