"""Finding the images that would break training or falsify a score."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmpretrain_ipe.datasets.sources.masks import find_masks
from mmpretrain_ipe.datasets.sources.splits import Split
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import UnreadableImage, fingerprints, map_files
from mmpretrain_ipe.fileio.traits import SKETCH_SIZE, Traits, examine

_LISTED_UNREADABLE = 100
_LISTED_COPIES = 5


class Audit:
    """Checks on splits, which read each file once and keep notes of what they leave out.

    Args:
        names: The class names that the splits' labels index.
        notes: Lines for the log so far.

    Attributes:
        traits: What decoding each file showed, by its path.
    """

    def __init__(self, names: Sequence[str], notes: Sequence[str] = ()) -> None:
        self.names = names
        self.notes = list(notes)
        self.traits: dict[str, Traits] = {}
        self._known: dict[str, int] = {}
        self._sketches: dict[str, bytes] = {}

    def readable(self, split: Split, trusted: np.ndarray | None = None) -> Split:
        """Leave out files that cannot be decoded. A trusted fingerprint spares the decoding."""
        if isinstance(split.images, np.ndarray):
            return split
        skip = frozenset(() if trusted is None else trusted.tolist())

        def attempt(path: str) -> UnreadableImage | None:
            try:
                self._known[path], traits = examine(path, skip)
            except UnreadableImage as error:
                return UnreadableImage(path, error.reason)  # Its traceback would hold the pixels.
            if traits:
                self.traits[path], self._sketches[path] = replace(traits, sketch=b""), traits.sketch
            return None

        results = map_files(attempt, split.images)
        failures = [f"{error.name}: {error.reason}" for error in results if error]
        if failures and len(failures) == len(split):
            raise UserError(
                f"none of {len(split):,} image(s) can be read, such as {failures[0]}. Replace them."
            )
        self._note("unreadable file(s)", failures, _LISTED_UNREADABLE)
        return split.select(np.array([error is None for error in results], dtype=bool))

    def photos(self, split: Split) -> Split:
        """Leave out the segmentation masks that lie beside their photos."""
        if isinstance(split.images, np.ndarray):
            return split
        masks = find_masks(split.images, split.labels.tolist())
        pairs = [f"{mask} belongs to {photo}" for mask, photo in masks.items()]
        self._note("segmentation mask(s)", pairs, _LISTED_COPIES)
        return split.select(np.array([path not in masks for path in split.images], dtype=bool))

    def distinct(self, split: Split) -> Split:
        """Keep one of several copies of an image, and none if their labels differ."""
        groups = defaultdict(list)
        for index, fingerprint in enumerate(self.fingerprints(split).tolist()):
            groups[fingerprint].append(index)
        keep = np.ones(len(split), dtype=bool)
        copies, conflicts = [], []
        for first, *others in groups.values():
            if not others:
                continue
            keep[others] = False
            if len(set(split.labels[[first, *others]])) == 1:
                copies += [f"{_name(split, i)} is {_name(split, first)}" for i in others]
            else:
                keep[first] = False
                group = [first, *others[:_LISTED_COPIES]]
                labelled = (f"{_name(split, i)} ({self.names[split.labels[i]]})" for i in group)
                conflicts.append(" is ".join(labelled))
        if conflicts and not keep.any():
            blank = self._is_blank(_name(split, 0))
            raise UserError(
                f"all {len(split):,} images are {'blank and ' if blank else ''}the same under "
                f"several labels: {conflicts[0]}. Check how they were saved."
            )
        self._note("repeated image(s)", copies, _LISTED_COPIES)
        self._note("image(s) with more than one label", conflicts, _LISTED_UNREADABLE)
        return split.select(keep)

    def unseen(
        self, split: Split, seen: np.ndarray, what: str, listed: int = _LISTED_COPIES
    ) -> Split:
        """Leave out the images whose fingerprint is in ``seen``, noting them as ``what``."""
        return self.without(split, np.isin(self.fingerprints(split), seen), what, listed)

    def without(
        self, split: Split, mask: np.ndarray, what: str, listed: int = _LISTED_COPIES
    ) -> Split:
        """Leave out the images that a mask ``(N,)`` marks, noting them as ``what``."""
        self._note(what, [_name(split, index) for index in np.flatnonzero(mask).tolist()], listed)
        return split.select(~mask)

    def sketches(self, paths: Sequence[str]) -> np.ndarray:
        """Small gray copies ``(N, S, S)`` of files that :meth:`readable` has decoded."""
        pixels = bytearray().join(self._sketches[path] for path in paths)
        return np.frombuffer(pixels, np.uint8).reshape(-1, SKETCH_SIZE, SKETCH_SIZE)

    def fingerprints(self, *splits: Split) -> np.ndarray:
        """Give the fingerprints of splits that have been through :meth:`readable`, in order."""
        return np.concatenate([self._fingerprints(split.images) for split in splits])

    def _fingerprints(self, images: Sequence[str] | np.ndarray) -> np.ndarray:
        if isinstance(images, np.ndarray):
            return fingerprints(images)
        return np.array([self._known[path] for path in images], dtype=np.uint64)

    def _is_blank(self, path: str) -> bool:
        return path in self.traits and not self.traits[path].spread

    def _note(self, what: str, items: list[str], listed: int) -> None:
        if not items:
            return
        self.notes.append(f"Left out {len(items):,} {what}{':' if listed else '.'}")
        self.notes += [f"  {item}" for item in items[:listed]]
        if 0 < listed < len(items):
            self.notes.append(f"  and {len(items) - listed:,} more")


def _name(split: Split, index: int) -> str:
    return f"image {index}" if isinstance(split.images, np.ndarray) else split.images[index]
