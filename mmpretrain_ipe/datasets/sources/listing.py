"""Which file has which label and lies in which split, before any image is opened."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmpretrain_ipe.datasets.sources.splits import Split
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.utils.class_names import ClassIndex, group_key

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Listing:
    """The images that a folder, a table or an archive names.

    Attributes:
        names: Every class name that occurs, sorted. The splits' labels index it.
        parts: The splits under "train", "val" and "test". Unsplit data is all under "train".
        notes: What was overlooked on purpose, as lines for the log.
        origins: How a message points to a class of each part, with ``{}`` for the class's name.
        remedy: How the user makes two class names agree.
        declared: The classes that the training part names, be it by an empty folder.
        groups: The key of each image's group, by path, where a table names one.
    """

    names: tuple[str, ...]
    parts: dict[str, Split]
    notes: list[str]
    origins: Mapping[str, str]
    remedy: str
    declared: frozenset[str] = frozenset()
    groups: Mapping[str, int] = field(default_factory=dict)

    def names_in(self, split: Split) -> tuple[str, ...]:
        """Name the classes that have images in a split."""
        return tuple(self.names[label] for label in np.unique(split.labels))

    def check_classes(self, part: str, split: Split, classes: Sequence[str]) -> None:
        """Stop at a class of a split that is not among the training classes."""
        spellings = training_spellings(self.names_in(split), classes)
        unknown = sorted(set(self.names_in(split)) - set(spellings))
        if not unknown:
            return
        # A class that this split lacks is the likelier match for a misspelt name.
        unmatched = sorted(set(classes) - set(spellings.values()))
        (match,) = ClassIndex(unmatched or classes).closest(unknown[0], 1)
        advice = f"Closest: {match}. {self.remedy} If it is a new class, train on it or remove it."
        others = f" {len(unknown) - 1} more have the same problem." if len(unknown) > 1 else ""
        origin = self.origins[part].replace("{}", unknown[0])
        raise UserError(f"{origin} is not a training class. {advice}{others}")

    def relabel(self, part: str, split: Split, classes: Sequence[str]) -> Split:
        """Number a split's labels by name as ``classes`` does."""
        self.check_classes(part, split, classes)
        number = {name: label for label, name in enumerate(classes)}
        spellings = training_spellings(self.names_in(split), classes)
        number |= {name: number[known] for name, known in spellings.items()}
        table = np.array([number.get(name, -1) for name in self.names], dtype=np.int64)
        return replace(split, labels=table[split.labels]).in_class_order()


def index_samples(
    samples: Mapping[str, list[tuple[str, str]]], empty_classes: Iterable[str] = ()
) -> tuple[tuple[str, ...], dict[str, Split]]:
    """Turn each part's (class name, path) pairs into ``Listing.names`` and ``Listing.parts``."""
    names = sorted({name for pairs in samples.values() for name, _ in pairs}.union(empty_classes))
    number = {name: label for label, name in enumerate(names)}
    parts = {}
    for part in ("train", "val", "test"):
        pairs = sorted(samples.get(part, []))
        labels = np.array([number[name] for name, _ in pairs], dtype=np.int64)
        parts[part] = Split([path for _, path in pairs], labels)
    return tuple(names), parts


def class_name(text: str) -> str:
    """Give one spelling to accented letters, which macOS stores in two parts."""
    return unicodedata.normalize("NFC", text.strip())


def training_spellings(names: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """Map each name that stands for a training class to that class: ``Red_Fox`` to ``red fox``."""
    index, keys = ClassIndex(classes), set(map(group_key, classes))
    # The keys keep the letter "a" from standing for the class "A".
    return {
        name: known for name in names if group_key(name) in keys and (known := index.find(name))
    }


def lookalikes(names: Iterable[str]) -> list[str]:
    """Give the first set of names that differ only in letter case or separators, if any do."""
    groups = defaultdict(list)
    for name in names:
        groups[group_key(name)].append(name)
    return next((group for group in groups.values() if len(group) > 1), [])


def some(items: Sequence[object], limit: int = 5) -> str:
    """Join the first few items for a message, and count the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest
