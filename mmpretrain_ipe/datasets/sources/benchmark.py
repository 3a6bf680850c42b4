"""CIFAR-100-LT, whose published counts come before the audit's usual repairs."""

import math
from collections.abc import Sequence

import numpy as np
from mmpretrain.datasets.categories import CIFAR100_CATEGORIES

from mmpretrain_ipe.datasets.sources.audit import Audit
from mmpretrain_ipe.datasets.sources.listing import Listing
from mmpretrain_ipe.datasets.sources.splits import Split, Splits
from mmpretrain_ipe.datasets.sources.subsets import BALANCED_RATIO, LongTail, imbalance_of
from mmpretrain_ipe.errors import UserError

CLASSES = tuple(CIFAR100_CATEGORIES)
_TEST_IMAGES_PER_CLASS = 100
# A few of CIFAR-100's test images are also among its training images. More than this is a leak.
_KNOWN_OVERLAP = 20


def is_benchmark(listing: Listing) -> bool:
    """Tell whether a listing has the classes and the test counts of CIFAR-100."""
    counts = np.bincount(listing.parts["test"].labels, minlength=len(CLASSES))
    return listing.names == CLASSES and bool(np.all(counts == _TEST_IMAGES_PER_CLASS))


def load_benchmark(
    listing: Listing, train: Split, val: Split, tail: LongTail | None, origin: str
) -> Splits:
    """Cut the subset if that is still to do, and check only the files that it uses."""
    audit = Audit(CLASSES, listing.notes)
    ratio = imbalance_of(train)
    if tail and ratio <= BALANCED_RATIO:
        train, held_out = tail.cut(train)
        val = val or held_out
    elif tail and not math.isclose(ratio, tail.imbalance, rel_tol=0.1):
        raise UserError(
            f"{origin} holds CIFAR-100 cut to imbalance {ratio:.3g}, but the config asks for "
            f"{tail.imbalance:g}. Pass the whole of CIFAR-100, or use the config for {ratio:.3g}."
        )
    elif tail:
        audit.notes.append(f"{origin} is already cut to imbalance {ratio:.3g}, and is used whole.")
    train, val, test = map(audit.readable, (train, val, listing.parts["test"]))
    listing.check_classes("test", test, listing.names_in(train))
    trained = audit.fingerprints(train)
    val = _tolerate_overlap(audit, val, trained, "validation")
    if repeats := len(trained) - len(np.unique(trained)):
        audit.notes.append(f"Kept {repeats} repeated training image(s), as CIFAR-100 has them.")
    seen = np.unique(audit.fingerprints(train, val))
    test = _tolerate_overlap(audit, test, seen, "test")
    return Splits(CLASSES, train, val, test, seen, audit.notes, audit.traits)


def load_benchmark_test(
    listing: Listing, classes: Sequence[str], seen: np.ndarray
) -> tuple[Split, list[str]]:
    """Give the test split as :func:`load_benchmark` does."""
    audit = Audit(CLASSES, listing.notes)
    test = _tolerate_overlap(audit, audit.readable(listing.parts["test"]), seen, "test")
    return listing.relabel("test", test, classes), audit.notes


def _tolerate_overlap(audit: Audit, split: Split, seen: np.ndarray, part: str) -> Split:
    overlap = int(np.isin(audit.fingerprints(split), seen).sum())
    what = f"{part} image(s) that are also in an earlier split"
    if overlap > _KNOWN_OVERLAP:
        return audit.unseen(split, seen, what)
    if overlap:
        audit.notes.append(f"Kept {overlap} {what}, as CIFAR-100 has them.")
    return split
