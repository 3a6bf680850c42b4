"""A user's own images, as class folders or as a CSV."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmpretrain_ipe.datasets.sources import benchmark
from mmpretrain_ipe.datasets.sources.audit import Audit
from mmpretrain_ipe.datasets.sources.folders import layout_advice, list_folders
from mmpretrain_ipe.datasets.sources.label_csv import list_csv
from mmpretrain_ipe.datasets.sources.listing import Listing, some
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Split, Splits
from mmpretrain_ipe.datasets.sources.subsets import (
    BALANCED_RATIO,
    LongTail,
    carve,
    check_number,
    imbalance_of,
)
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix

# A class gives images to a missing split only as long as it keeps this many.
_FLOORS = {"test": 2, "validation": 4}
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".7z", ".rar")
_LEAKED = "test image(s) that also serve for training or calibration"


@SOURCES.register_module()
class FileSource:
    """Class folders, with or without ``train/``, ``val/`` and ``test/``, or a CSV.

    Args:
        root: The folder, or the CSV of paths, labels and optionally splits.
        imbalance: If given, balanced training data is cut to a long tail with this ratio.
        seed: Seeds the cut, and the splits that are made when they are missing.
        held_out: How many of the images that the cut leaves out of a class serve for validation.
        val_share: The share of each class that makes up a missing validation split.
        test_share: The share of each class that makes up a missing test split.
        label_column: The header of the CSV's labels, where it cannot be told.
        profile: How the cut's class sizes fall: ``exp`` or ``step``.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        imbalance: float | None = None,
        seed: int = 0,
        held_out: int = 20,
        val_share: float = 0.1,
        test_share: float = 0.15,
        label_column: str | None = None,
        profile: str = "exp",
    ) -> None:
        check_number("seed", seed, 0, 2**32 - 1, whole=True)
        check_number("val_share", val_share, 0, 0.9)
        check_number("test_share", test_share, 0, 0.9)
        self.root = Path(root).expanduser() if root else None
        self.tail = None if imbalance is None else LongTail(imbalance, seed, held_out, profile)
        self.seed = seed
        self.shares = {"validation": val_share, "test": test_share}
        self.label_column = label_column

    def load(self) -> Splits:
        """Audit the data, and make the splits that it lacks."""
        listing = self._list(("train", "val", "test"))
        self._check_classes(listing, listing.parts)
        if benchmark.is_benchmark(listing):
            train, val = listing.parts["train"], listing.parts["val"]
            if not val and not self.tail:  # Only a long-tailed subset has counts to keep.
                train, val = self._carve(train, "validation", listing.notes)
            return benchmark.load_benchmark(listing, train, val, self.tail, str(self.root))

        audit = Audit(listing.names, listing.notes)
        parts = {
            name: audit.distinct(audit.photos(audit.readable(part)))
            for name, part in listing.parts.items()
        }
        classes = self._check_classes(listing, parts)
        if empty := sorted(set(listing.names) - set(classes)):
            audit.notes.append(f"Left out classes without a usable image: {some(empty)}.")
        train, val, test, seen = self._divide(parts, bool(listing.parts["test"]), audit)
        if test and (absent := sorted(set(classes) - set(listing.names_in(test)))):
            audit.notes.append(f"Not scored, for lack of test images: {some(absent)}.")
        train, val, test = (
            listing.relabel(name, part, classes)
            for name, part in (("train", train), ("val", val), ("test", test))
        )
        return Splits(classes, train, val, test, seen, audit.notes, audit.traits)

    def load_test(self, classes: Sequence[str], seen: np.ndarray) -> tuple[Split, list[str]]:
        """Read the test split or, if there is none, whatever the model has not seen."""
        listing = self._list(("test",))
        if benchmark.is_benchmark(listing) and tuple(classes) == listing.names:
            return benchmark.load_benchmark_test(listing, classes, seen)
        part = next(part for part in ("test", "train", "val") if listing.parts[part])
        audit = Audit(listing.names, listing.notes)
        test = audit.photos(audit.readable(listing.parts[part], trusted=seen))
        if part == "test":
            test = audit.unseen(test, seen, _LEAKED)
        else:
            test = audit.unseen(test, seen, "image(s) that training has used", listed=0)
        test = audit.distinct(test)
        return listing.relabel(part, test, classes), audit.notes

    def _list(self, needed: Sequence[str]) -> Listing:
        """List the data. ``needed`` names the parts for sources to which listing one is work."""
        if self.root is None:
            raise UserError("no data was named. Pass a folder of images or a CSV as --data.")
        if self.root.is_dir():
            return list_folders(self.root)
        if not self.root.exists():
            raise UserError(
                f"{self.root} does not exist. Pass a folder of images or a CSV as --data."
            )
        if self.root.suffix.lower() in _ARCHIVES:
            raise UserError(f"{self.root} is an archive. Unpack it and pass the folder as --data.")
        if has_image_suffix(self.root.name):
            raise UserError(f"{self.root} is one image. Pass a folder of class folders as --data.")
        return list_csv(self.root, self.label_column)

    def _check_classes(self, listing: Listing, parts: dict[str, Split]) -> tuple[str, ...]:
        """Name the training classes, if there are enough and the other splits have no others."""
        classes = listing.names_in(parts["train"])
        if not classes:
            raise UserError(f"{self.root} holds no usable training images. Add a train split.")
        if len(classes) == 1:
            advice = layout_advice(self.root or Path())
            raise UserError(f"{self.root} holds one training class only, {classes[0]}. {advice}")
        for name in ("test", "val"):
            needed = listing.declared.intersection(listing.names_in(parts[name]))
            if bare := sorted(needed - set(classes)):
                raise UserError(
                    f"{self.root} has {name} images of {some(bare)}, but no usable training image. "
                    "Add some, or remove the class."
                )
            listing.check_classes(name, parts[name], classes)
        return classes

    def _divide(
        self, parts: dict[str, Split], has_test: bool, audit: Audit
    ) -> tuple[Split, Split, Split, np.ndarray]:
        """Give train, val and test without an image in common, and what a later test must skip."""
        train, val, test = parts["train"], parts["val"], parts["test"]
        val = audit.unseen(val, audit.fingerprints(train), "validation image(s) that train has too")
        if not has_test:
            train, test = self._carve(train, "test", audit.notes)
        pool = audit.fingerprints(train, val)
        train, held_out = self._cut(train, audit.notes)
        val = val or held_out
        if not val:
            train, val = self._carve(train, "validation", audit.notes)
        # Without a test folder, images that the cut dropped would later pass for test images.
        seen = audit.fingerprints(train, val) if has_test else pool
        return train, val, audit.unseen(test, seen, _LEAKED), np.unique(seen)

    def _cut(self, train: Split, notes: list[str]) -> tuple[Split, Split]:
        if self.tail is None:
            return train, Split()
        if (ratio := imbalance_of(train)) > BALANCED_RATIO:
            notes.append(
                f"{self.root} is already long-tailed ({ratio:.3g} to 1), and is used whole."
            )
            return train, Split()
        subset, held_out = self.tail.cut(train)
        notes.append(
            f"Cut {len(train):,} training images to {len(subset):,}, "
            f"with imbalance {imbalance_of(subset):.3g}."
        )
        return subset, held_out

    def _carve(self, train: Split, part: str, notes: list[str]) -> tuple[Split, Split]:
        rest, held = carve(train, self.shares[part], _FLOORS[part], self.seed)
        notes.append(f"There is no {part} split: held out {len(held):,} of {len(train):,} images.")
        return rest, held
