"""Telling segmentation masks from photos: a mask has its photo's name, and few colours."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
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
_SAMPLED_SIDE = 96
_TRIED_PHOTOS = 4


class _Look(NamedTuple):
    """``two_tone`` is the share of pixels near black or white, which survives JPEG and resizing."""

    size: tuple[int, int]
    colours: int
    two_tone: float


def find_masks(paths: Sequence[str], labels: Sequence[int]) -> dict[str, str]:
    """Map each mask among a split's readable files to its photo.

    Only files whose names pair up are opened.
    """
    look = cache(_look)

    def photo_of_named(mask: str) -> str | None:
        if not _is_plain(own := look(mask)):
            return None
        return next((photo for photo in named[mask] if _is_plainer(own, look(photo))), None)

    def photo_of_unnamed(mask: str) -> str | None:
        if (own := look(mask)).colours > _UNNAMED_COLOURS:
            return None
        photos = (photo for photo in unnamed[mask] if look(photo).size == own.size)
        return next((photo for photo in photos if look(photo).colours > 2 * own.colours), None)

    named = _named_pairs(paths, labels)
    found = zip(named, map_files(photo_of_named, list(named)), strict=True)
    masks = {mask: photo for mask, photo in found if photo}
    unnamed = _unnamed_pairs(
        [pair for pair in zip(paths, labels, strict=True) if pair[0] not in masks]
    )
    found = zip(unnamed, map_files(photo_of_unnamed, list(unnamed)), strict=True)
    likely = {mask: photo for mask, photo in found if photo}
    # Masks are made for a whole set. A few such pairs among many are plain photos.
    return masks | likely if 4 * len(likely) >= len(unnamed) else masks


def _named_pairs(paths: Sequence[str], labels: Sequence[int]) -> dict[str, list[str]]:
    """Pair ``masks/7.png`` or ``7_mask.png`` with ``7.jpg``, also across classes."""
    words = [len(_MASK_WORD.findall(path.lower())) for path in paths]
    if len(set(words)) < 2:
        return {}
    groups = defaultdict(list)
    for path, label, count in zip(paths, labels, words, strict=True):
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


def _unnamed_pairs(files: Sequence[tuple[str, int]]) -> dict[str, list[str]]:
    """Pair ``7.png``, ``other/7.png`` or ``7_lesion.png`` with ``7.jpg`` of the same class."""
    by_name = defaultdict(list)
    for path, label in files:
        by_name[label, _stem(path)].append(path)
    pairs = {}
    for (label, stem), namesakes in by_name.items():
        for path in namesakes:
            if not path.lower().endswith((".jpg", ".jpeg")):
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


def _is_plain(look: _Look) -> bool:
    return look.colours <= _NAMED_COLOURS or look.two_tone >= 0.85


def _is_plainer(mask: _Look, photo: _Look) -> bool:
    return 2 * mask.colours < photo.colours or 2 * (1 - mask.two_tone) < 1 - photo.two_tone
