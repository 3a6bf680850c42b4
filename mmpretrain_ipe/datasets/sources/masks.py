"""Telling segmentation masks from photos: a mask has its photo's name, and few colours."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mmpretrain_ipe.fileio.images import map_files, open_image, stored_pixels

_WORDS = "mask|seg|segm|segmentation|gt|ground.?truth|label|annotation|anno|trimap|matte"
_MASK_WORD = re.compile(rf"(?<![a-z])(?:{_WORDS})s?(?![a-z])")
# "12_mask_1" is the second mask of photo 12.
_MASK_ENDING = re.compile(rf"(?<=\d)\D*(?:{_WORDS})s?[\W_]*\d+$")
_NAME_PARTS = re.compile(r"[^\W_]+")
_NUMBERS = re.compile(r"\d+")
# The most colours of a mask that is called one, and of a mask that only shares its photo's name.
_NAMED_COLOURS, _UNNAMED_COLOURS = 64, 8
_TWO_TONE = 0.8
_SAMPLED_SIDE = 96
_TRIED_PHOTOS, _TRIED_PAIRS = 4, 40


class _Look(NamedTuple):
    """``two_tone`` is the share of pixels near black or white, which survives JPEG and resizing."""

    size: tuple[int, int]
    colours: int
    two_tone: float


#: Judges a possible mask by its look, its photo's, and whether the two are of one class.
_Test = Callable[[_Look, _Look, bool], bool]


def find_masks(paths: Sequence[str], labels: Sequence[int]) -> dict[str, str]:
    """Map each mask among a split's readable files to its photo.

    Only files whose names pair up are opened.
    """
    label_of = dict(zip(paths, labels, strict=True))
    masks = _confirmed(_named_pairs(label_of), label_of, _is_named_mask)
    rest = {path: label for path, label in label_of.items() if path not in masks}
    return masks | _confirmed(_unnamed_pairs(rest), rest, _is_unnamed_mask)


def _confirmed(
    pairs: Mapping[str, list[str]], label_of: Mapping[str, int], is_mask: _Test
) -> dict[str, str]:
    """Keep the pairs that look like a mask and its photo, in classes where that is the rule."""
    look = cache(_look)

    def photo_of(path: str) -> str | None:
        for photo in pairs[path]:
            if is_mask(look(path), look(photo), label_of[path] == label_of[photo]):
                return photo
        return None

    by_class = defaultdict(list)
    for path in pairs:
        by_class[label_of[path]].append(path)
    masks: dict[str, str] = {}
    for paths in by_class.values():
        # An odd step, since masks and photos may alternate.
        tried = map_files(photo_of, paths[:: len(paths) // _TRIED_PAIRS | 1])
        if 3 * sum(map(bool, tried)) >= len(tried):
            found = zip(paths, map_files(photo_of, paths), strict=True)
            masks |= {path: photo for path, photo in found if photo}
    return masks


def _named_pairs(label_of: Mapping[str, int]) -> dict[str, list[str]]:
    """Pair ``masks/7.png`` or ``7_mask.png`` with ``7.jpg``, also across classes."""
    words = [len(_MASK_WORD.findall(path.lower())) for path in label_of]
    if len(set(words)) < 2:
        return {}
    groups = defaultdict(list)
    for (path, label), count in zip(label_of.items(), words, strict=True):
        name = _MASK_WORD.sub("", _MASK_ENDING.sub("", _stem(path)))
        groups[tuple(_NUMBERS.findall(name) or _NAME_PARTS.findall(name))].append(
            (path, label, count)
        )
    pairs = {}
    for group in groups.values():
        fewest = min(count for _, _, count in group)
        for path, label, count in group:
            if count > fewest:
                photos = sorted((other != label, name) for name, other, n in group if n < count)
                pairs[path] = [name for _, name in photos[:_TRIED_PHOTOS]]
    return pairs


def _unnamed_pairs(label_of: Mapping[str, int]) -> dict[str, list[str]]:
    """Pair ``7.png``, ``other/7.png`` or ``7_lesion.png`` with ``7.jpg`` of the same class."""
    by_name = defaultdict(list)
    for path, label in label_of.items():
        by_name[label, _stem(path)].append(path)
    pairs = {}
    for (label, stem), namesakes in by_name.items():
        for path in namesakes:
            groups = (by_name.get((label, name), [])[:_TRIED_PHOTOS] for name in _cores(stem))
            if photos := [photo for group in groups for photo in group if photo != path]:
                pairs[path] = photos
    return pairs


def _stem(path: str) -> str:
    return path.rpartition(os.sep)[2].rpartition(".")[0].lower()


def _cores(stem: str) -> Iterator[str]:
    """The name itself, and without its last or its first word."""
    yield stem
    for separator in "_-.":
        if separator in stem:
            yield stem.rpartition(separator)[0]
            yield stem.partition(separator)[2]


def _look(path: str) -> _Look:
    with open_image(path) as image:
        size = min(image.size), max(image.size)  # A mask has no EXIF orientation.
        stored = stored_pixels(image, min_size=4 * _SAMPLED_SIDE)
        pixels = stored if isinstance(stored, np.ndarray) else np.asarray(stored.convert("RGB"))
    step = min(pixels.shape[:2]) // _SAMPLED_SIDE + 1
    sample = np.nan_to_num(np.atleast_3d(pixels)[::step, ::step, :3].astype(np.float64))
    colours = len(np.unique(sample @ [1, 2**16, 2**32][: sample.shape[2]]))
    levels = sample / max(sample.max(), 1)
    return _Look(size, colours, float(np.mean((levels < 0.1) | (levels > 0.9))))


def _is_named_mask(mask: _Look, photo: _Look, same_class: bool) -> bool:
    if not math.isclose(*(look.size[0] / look.size[1] for look in (mask, photo)), rel_tol=0.05):
        return False
    # A small object on white is nearly as plain as its mask, so within a class the name decides.
    return (same_class and mask.two_tone >= _TWO_TONE) or _is_plainer(mask, photo, _NAMED_COLOURS)


def _is_unnamed_mask(mask: _Look, photo: _Look, same_class: bool) -> bool:
    return same_class and mask.size == photo.size and _is_plainer(mask, photo, _UNNAMED_COLOURS)


def _is_plainer(mask: _Look, photo: _Look, most_colours: int) -> bool:
    if mask.colours <= most_colours and 2 * mask.colours < photo.colours:
        return True
    return mask.two_tone >= _TWO_TONE and 3 * (1 - mask.two_tone) < 1 - photo.two_tone
