"""Seeded subsets of a split: a long tail, and what it leaves out."""

from dataclasses import dataclass

import numpy as np

from mmpretrain_ipe.datasets.sources.splits import Split
from mmpretrain_ipe.errors import UserError

# Data whose largest class is at most this many times its smallest counts as balanced.
BALANCED_RATIO = 1.5


@dataclass(frozen=True)
class LongTail:
    """The long-tailed subset of Cui et al. (2019) and Cao et al. (2019).

    Attributes:
        imbalance: The largest class's size over the smallest's.
        seed: Seeds the one generator that shuffles each class in turn.
        held_out: How many of each class's left-out images are set aside, from the shuffle's end.
        profile: ``exp`` lets the sizes fall exponentially. With ``step``, the first half of the
            classes keep all their images, and the others have the smallest size.
    """

    imbalance: float
    seed: int
    held_out: int
    profile: str = "exp"

    def __post_init__(self) -> None:
        check_number("imbalance", self.imbalance, 1, 10**9)
        check_number("seed", self.seed, 0, 2**32 - 1, whole=True)
        check_number("held_out", self.held_out, 0, 10**9, whole=True)
        if self.profile not in ("exp", "step"):
            raise UserError(f"data_source.profile is {self.profile!r}. Give exp or step.")

    def counts(self, largest: int, num_classes: int) -> list[int]:
        """Give each class's size, falling from ``largest`` and never below one."""
        if self.profile == "step":
            places = [float(label >= num_classes // 2) for label in range(num_classes)]
        else:
            places = [label / (num_classes - 1) for label in range(num_classes)]
        return [max(1, int(largest * (1 / self.imbalance) ** place)) for place in places]

    def cut(self, split: Split) -> tuple[Split, Split]:
        """Cut a balanced split into the subset and the held-out images."""
        random = np.random.RandomState(self.seed)
        members = split.members()
        kept, held = np.zeros((2, len(split)), dtype=bool)
        counts = self.counts(min(map(len, members)), len(members))
        for indices, count in zip(members, counts, strict=True):
            order = indices[random.permutation(len(indices))]
            kept[order[:count]] = True
            held[order[max(count, len(order) - self.held_out) :]] = True
        return split.select(kept), split.select(held)


def imbalance_of(split: Split) -> float:
    """Give the largest class's size over the smallest's."""
    sizes = [len(indices) for indices in split.members()]
    return max(sizes) / min(sizes)


def check_number(name: str, value: object, low: float, high: float, whole: bool = False) -> None:
    """Refuse a source's setting that is not a number in range."""
    if not isinstance(value, int if whole else int | float) or not low <= value <= high:
        kind = "a whole number" if whole else "a number"
        raise UserError(f"data_source.{name} is {value!r}. Give {kind} from {low:,} to {high:,}.")
