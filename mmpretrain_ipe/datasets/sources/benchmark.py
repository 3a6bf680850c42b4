"""CIFAR-10-LT and CIFAR-100-LT, whose published counts come before the audit's usual repairs."""

import math
from collections.abc import Sequence

import numpy as np
from mmpretrain.datasets.categories import CIFAR10_CATEGORIES, CIFAR100_CATEGORIES

from mmpretrain_ipe.datasets.sources.audit import Audit
from mmpretrain_ipe.datasets.sources.listing import Listing
from mmpretrain_ipe.datasets.sources.splits import Split, Splits
from mmpretrain_ipe.datasets.sources.subsets import BALANCED_RATIO, LongTail, imbalance_of
from mmpretrain_ipe.errors import UserError

_CLASS_LISTS = (tuple(CIFAR10_CATEGORIES), tuple(CIFAR100_CATEGORIES))
_TEST_IMAGES = 10_000
# A few of CIFAR-100's test images are also among its training images. More than this is a leak.
_KNOWN_OVERLAP = 20


def is_benchmark(listing: Listing) -> bool:
    """Tell whether a listing has the classes and the test counts of CIFAR-10 or -100."""
    counts = np.bincount(listing.parts["test"].labels, minlength=len(listing.names))
    return listing.names in _CLASS_LISTS and bool(np.all(counts * len(counts) == _TEST_IMAGES))


def load_benchmark(
    listing: Listing, train: Split, val: Split, tail: LongTail | None, origin: str
) -> Splits:
    """Cut the subset if that is still to do, and check only the files that it uses."""
    audit = Audit(listing.names, listing.notes)
    ratio = imbalance_of(train)
    if tail and ratio <= BALANCED_RATIO:
        train, held_out = tail.cut(train)
        val = val or held_out
    elif tail and not math.isclose(ratio, tail.imbalance, rel_tol=0.1):
        raise UserError(
            f"{origin} holds CIFAR cut to imbalance {ratio:.3g}, but the config asks for "
            f"{tail.imbalance:g}. Pass the whole data set, or use the config for {ratio:.3g}."
        )
    elif tail and (tail.profile == "step") != (len(set(map(len, train.members()))) == 2):
        raise UserError(
            f"{origin} holds CIFAR cut to another profile than {tail.profile}. Pass the whole data "
            "set, or change data_source.profile."
        )
    elif tail:
        audit.notes.append(f"{origin} is already cut to imbalance {ratio:.3g}, and is used whole.")
    train, val, test = map(audit.readable, (train, val, listing.parts["test"]))
    listing.check_classes("test", test, listing.names_in(train))
    trained = audit.fingerprints(train)
    val = _tolerate_overlap(audit, val, trained, "validation")
    if repeats := len(trained) - len(np.unique(trained)):
        audit.notes.append(f"Kept {repeats} repeated training image(s), as CIFAR has them.")
    seen = np.unique(audit.fingerprints(train, val))
    test = _tolerate_overlap(audit, test, seen, "test")
    return Splits(listing.names, train, val, test, seen, audit.notes, audit.traits)


def load_benchmark_test(
    listing: Listing, classes: Sequence[str], seen: np.ndarray
) -> tuple[Split, list[str]]:
    """Give the test split as :func:`load_benchmark` does."""
    audit = Audit(listing.names, listing.notes)
    test = _tolerate_overlap(audit, audit.readable(listing.parts["test"]), seen, "test")
    return listing.relabel("test", test, classes), audit.notes


def _tolerate_overlap(audit: Audit, split: Split, seen: np.ndarray, part: str) -> Split:
    overlap = int(np.isin(audit.fingerprints(split), seen).sum())
    what = f"{part} image(s) that are also in an earlier split"
    if overlap > _KNOWN_OVERLAP:
        return audit.unseen(split, seen, what)
    if overlap:
        audit.notes.append(f"Kept {overlap} {what}, as CIFAR has them.")
    return split
