"""Choosing one decoding for a data set, and checking that its images show something under it."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import FULL_RANGE, WHITE, Colour, Decoding
from mmpretrain_ipe.fileio.images import UnreadableImage, map_files
from mmpretrain_ipe.fileio.traits import BACKGROUNDS, FAINT, Traits, examine, why_lost

_SAMPLED_FILES = 200
# An object stands out from a background from this many levels on.
_VISIBLE = 32
_MOST_BLANK = 0.25
_SETTING = "train_dataloader.dataset.pipeline.0.decoding"


class _File(NamedTuple):
    path: str
    label: int
    traits: Traits


def survey(
    train: Split, others: Sequence[Split], known: Mapping[str, Traits], given: Decoding
) -> tuple[Decoding, list[str]]:
    """Find the scale and the background that keep the most of the training images.

    Args:
        others: The splits that are held out. They count only where training has no such files.
        known: The audit's traits by path. Without any, a sample of each split is decoded.
        given: What the config sets, which is kept.

    Returns:
        The decoding, and lines for the log.

    Raises:
        UserError: If much of a split is blank even so.
    """
    splits = [_files(split, known) for split in (train, *others)]
    value_range = given.value_range or next(filter(None, map(_value_range, splits)), None)
    background = given.background or next(filter(None, map(_background, splits)), None)
    decoding, notes = Decoding(value_range, background), []
    if value_range:
        black, white = value_range
        notes.append(f"In images of more than 8 bits, {black:g} is black and {white:g} is white.")
    if any(file.traits.contrasts for files in splits for file in files):
        notes.append(f"Transparent parts get the RGB colour {background}.")
    for files in splits:
        notes += _check_blanks(files, decoding)
    return decoding, notes


def check_test_split(split: Split, decoding: Decoding) -> list[str]:
    """Check a sample of new images under a trained model's decoding, as :func:`survey` does."""
    return _check_blanks(_files(split, {}), decoding)


def sample_split(dataset: Any) -> Split:
    """Some of the files of one of MMPretrain's own datasets, if it reads files."""
    infos = [dataset.get_data_info(index) for index in _spaced(len(dataset))]
    infos = [info for info in infos if "img_path" in info]
    labels = np.array([info["gt_label"] for info in infos], dtype=np.int64)
    return Split([str(info["img_path"]) for info in infos], labels)


def _spaced(count: int) -> range:
    return range(0, count, count // _SAMPLED_FILES + 1)


def _files(split: Split, known: Mapping[str, Traits]) -> list[_File]:
    if isinstance(split.images, np.ndarray):
        return []
    pairs = list(zip(split.images, split.labels.tolist(), strict=True))
    if not known:
        pairs = [pairs[index] for index in _spaced(len(pairs))]
    paths = [path for path, _ in pairs]
    found = map(known.get, paths) if known else map_files(_traits, paths)
    return [_File(*pair, traits) for pair, traits in zip(pairs, found, strict=True) if traits]


def _traits(path: str) -> Traits | None:
    with suppress(UnreadableImage):  # The loader reports it, if it cannot read it either.
        return examine(path)[1]
    return None


def _value_range(files: Sequence[_File]) -> tuple[float, float] | None:
    """Span the values of all classes, but not stray pixels or files that lie far outside."""
    bulks, values = defaultdict(list), []
    for _, label, traits in files:
        if traits.extremes and traits.bulk:
            bulks[label].append(traits.bulk)
            values += [*traits.extremes, *traits.bulk]
    if not values:
        return None
    # Class by class, since a rare class may be the only bright one.
    classes = [np.array(pairs) for pairs in bulks.values()]
    low = min(np.quantile(pairs[:, 0], 0.1, method="higher") for pairs in classes)
    high = max(np.quantile(pairs[:, 1], 0.9, method="lower") for pairs in classes)
    reach = high - low or math.inf
    usual = [value for value in values if low - reach <= value <= high + reach]
    return _rounded(min(usual), max(usual))


def _rounded(low: float, high: float) -> tuple[float, float]:
    """Take the whole range of a bit depth that the values fill well, or else add a margin."""
    top = 2 ** math.ceil(math.log2(max(high, 1) + 1)) - 1
    if low == high or (low >= 0 and high - low >= top / 4):
        return min(low, 0), top
    margin = (high - low) / 16
    return 0 if 0 <= low <= margin else low - margin, high + margin


def _background(files: Sequence[_File]) -> Colour | None:
    """Take the first of the colours on which the fewest images vanish."""
    contrasts = [file.traits.contrasts for file in files if file.traits.contrasts]
    if contrasts:
        return BACKGROUNDS[int((np.array(contrasts) < _VISIBLE).sum(0).argmin())]
    # Any setting replaces MMCV's loader, which cannot open HEIC.
    return WHITE if any(file.traits.format == "HEIF" for file in files) else None


def _check_blanks(files: Sequence[_File], decoding: Decoding) -> list[str]:
    """Stop if classes cannot be told apart. One blank class is fine: it may mean "empty"."""
    labels_by_colour = defaultdict(set)
    for file in files:
        labels_by_colour[file.traits.colour].add(file.label)
    shared = {colour for colour, labels in labels_by_colour.items() if colour and len(labels) > 1}
    blanks = [f for f in files if f.traits.colour in shared or _shows_nothing(f.traits, decoding)]
    if not blanks:
        return []
    share = f"{len(blanks):,} of {len(files):,} images looked at"
    finding = f"{share} decode to a blank, such as {blanks[0].path}"
    ((emptiest, count),) = Counter(file.label for file in blanks).most_common(1)
    if len(blanks) - count > max(1, _MOST_BLANK * sum(file.label != emptiest for file in files)):
        raise UserError(f"{finding}. {_advice(blanks[0].traits, decoding)}")
    return [f"{finding}. They are kept."]


def _shows_nothing(traits: Traits, decoding: Decoding) -> bool:
    if why_lost(traits, decoding):
        return True
    if traits.contrasts:
        contrasts = dict(zip(BACKGROUNDS, traits.contrasts, strict=True))
        return contrasts.get(decoding.background or WHITE, math.inf) <= FAINT
    if traits.extremes and decoding.value_range:
        darkest, brightest = decoding.to_bytes(np.array(traits.extremes)).tolist()
        # An even gray can still tell classes apart, which black and white after clipping cannot.
        return brightest - darkest <= FAINT and (traits.spread > 0 or darkest in (0, 255))
    return not traits.extremes and 0 < traits.spread <= FAINT


def _advice(traits: Traits, decoding: Decoding) -> str:
    if traits.contrasts and max(traits.contrasts) > FAINT:
        return (
            f"It vanishes on the background {decoding.background or WHITE}. Train on such images."
        )
    if traits.contrasts:
        return "Nothing in it is visible. Save the images without their alpha channel."
    if traits.extremes and traits.spread:
        (low, high), (black, white) = traits.extremes, decoding.value_range or FULL_RANGE
        return (
            f"Its values go from {low:g} to {high:g}, and the model's from {black:g} to {white:g}. "
            f"Save all images on one scale, or train with another {_SETTING}.value_range."
        )
    return "Its pixels are all but equal. Check how the images were saved."
