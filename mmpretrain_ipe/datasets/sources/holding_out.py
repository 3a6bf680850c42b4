"""Drawing the test and validation splits that a data set lacks, a whole group at a time.

Each group draws a number from its key and the seed alone. Test images are chosen by that number
and not by a quota, so that other images, added or removed, do not move them.
"""

import math

import numpy as np

from mmpretrain_ipe.datasets.sources.splits import Split
from mmpretrain_ipe.fileio.images import content_digest

# What a class keeps for training in any case. Cross-validation needs two groups.
_KEPT_GROUPS = 2
_KEPT_BESIDE_VALIDATION = 4


class _Draw:
    """A split's groups in the order of their numbers, and what each class has left.

    Attributes:
        numbers: Each group's number from 0 to 1, rising.
        contents: How many images each group has of each of its classes.
    """

    def __init__(self, split: Split, seed: int) -> None:
        keys, group = np.unique(split.group_keys(), return_inverse=True)
        digests = [content_digest(f"{seed} {key}".encode()) for key in keys.tolist()]
        numbers = np.array(digests, dtype=np.float64) / 2**64
        self.split, self.numbers = split, np.sort(numbers)
        self._group = numbers.argsort().argsort()[group]
        self.contents: list[dict[int, int]] = [{} for _ in keys]
        for own, label in zip(self._group.tolist(), split.labels.tolist(), strict=True):
            self.contents[own][label] = self.contents[own].get(label, 0) + 1
        self.images = np.bincount(split.labels).tolist()
        self._groups = np.bincount([label for own in self.contents for label in own]).tolist()
        self._taken = np.zeros(len(keys), dtype=bool)

    def take(self, group: int, kept_images: int = 0) -> bool:
        """Hold out a group, unless one of its classes would keep too little."""
        content = self.contents[group].items()
        if any(
            self._groups[label] <= _KEPT_GROUPS or self.images[label] - size < kept_images
            for label, size in content
        ):
            return False
        for label, size in content:
            self._groups[label] -= 1
            self.images[label] -= size
        self._taken[group] = True
        return True

    def parts(self) -> tuple[Split, Split]:
        """What is left, and what is held out."""
        held = self._taken[self._group]
        return self.split.select(~held), self.split.select(held)


def draw_test(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Give the rest, and the groups whose number is below ``share``, or failing that the next."""
    draw = _Draw(split, seed)
    found = False
    for group, number in enumerate(draw.numbers.tolist() if share else ()):
        if number >= share and found:
            break
        found |= draw.take(group)
    return draw.parts()


def draw_fold(split: Split, fold: int, folds: int, seed: int) -> tuple[Split, Split]:
    """Give the rest, and the groups whose number lies in one of ``folds`` equal ranges."""
    draw = _Draw(split, seed)
    for group in np.flatnonzero(np.floor(draw.numbers * folds) == fold).tolist():
        draw.take(group)
    return draw.parts()


def draw_validation(split: Split, share: float, seed: int) -> tuple[Split, Split]:
    """Give the rest, and a share of every class: unless it is 0, at least one group."""
    draw = _Draw(split, seed)
    sizes = list(draw.images)
    kept = [size - max(1, math.floor(share * size + 0.5)) for size in sizes]
    rarest = [min(content, key=sizes.__getitem__) for content in draw.contents] if share else []
    # Rare classes choose first, since their groups may bring images of other classes along.
    for group in sorted(range(len(rarest)), key=lambda group: sizes[rarest[group]]):
        if draw.images[rarest[group]] > kept[rarest[group]]:
            draw.take(group, _KEPT_BESIDE_VALIDATION)
    return draw.parts()
