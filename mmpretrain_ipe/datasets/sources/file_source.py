"""A user's own images, as class folders or as a CSV."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmpretrain_ipe.datasets.sources import benchmark
from mmpretrain_ipe.datasets.sources.audit import Audit
from mmpretrain_ipe.datasets.sources.corrections import corrected
from mmpretrain_ipe.datasets.sources.folders import layout_advice, list_folders
from mmpretrain_ipe.datasets.sources.grouping import (
    note_near_duplicates,
    outside_groups_of,
    with_groups,
)
from mmpretrain_ipe.datasets.sources.holding_out import draw_fold, draw_test, draw_validation
from mmpretrain_ipe.datasets.sources.label_csv import list_csv
from mmpretrain_ipe.datasets.sources.listing import Listing, some
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Split, Splits
from mmpretrain_ipe.datasets.sources.subsets import (
    BALANCED_RATIO,
    LongTail,
    check_number,
    imbalance_of,
)
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix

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
        test_share: The share of the groups that makes up a missing test split.
        label_column: The header of the CSV's labels, where it cannot be told.
        profile: How the cut's class sizes fall: ``exp`` or ``step``.
        group_column: The header of its groups, where that cannot be told. False reads none.
        near_duplicates: Whether to look for them among the images that have no group.
        folds: If given, the training images are cut into this many folds.
        fold: The one of them, from 0, that takes the place of the test split.

    Attributes:
        corrections: Files of corrected labels, which need not exist. Commands give those beside
            the model.
    """

    corrections: Sequence[Path] = ()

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
        group_column: str | bool | None = None,
        near_duplicates: bool = True,
        folds: int | None = None,
        fold: int = 0,
    ) -> None:
        check_number("seed", seed, 0, 2**32 - 1, whole=True)
        check_number("val_share", val_share, 0, 0.9)
        check_number("test_share", test_share, 0, 0.9)
        if folds is not None or fold:
            check_number("folds", folds, 2, 1000, whole=True)
            check_number("fold", fold, 0, (folds or 1) - 1, whole=True)
        self.root = Path(root).expanduser() if root else None
        self.tail = None if imbalance is None else LongTail(imbalance, seed, held_out, profile)
        self.seed = seed
        self.val_share, self.test_share = val_share, test_share
        self.label_column, self.group_column = label_column, group_column
        self.near_duplicates = near_duplicates
        self.folds, self.fold = folds, fold

    def load(self) -> Splits:
        """Audit the data, and make the splits that it lacks."""
        listing = corrected(self._list(("train", "val", "test")), self.corrections)
        self._check_classes(listing, listing.parts)
        if benchmark.is_benchmark(listing) and not self.folds:
            train, val = listing.parts["train"], listing.parts["val"]
            if not val and not self.tail:  # Only a long-tailed subset has counts to keep.
                train, val = self._draw_validation(train, listing.notes)
            return benchmark.load_benchmark(listing, train, val, self.tail, str(self.root))

        audit = Audit(listing.names, listing.notes)
        parts = {
            name: audit.distinct(audit.photos(audit.readable(part)))
            for name, part in listing.parts.items()
        }
        classes = self._check_classes(listing, parts)
        if empty := sorted(set(listing.names) - set(classes)):
            audit.notes.append(f"Left out classes without a usable image: {some(empty)}.")
        drawn = bool(self.folds) or not listing.parts["test"]
        if self.folds and parts["test"]:
            audit.notes.append("The data's own test split is not used: a fold takes its place.")
            parts["test"] = Split()
        train, val, test, seen, twins = self._divide(parts, drawn, listing, audit)
        if test and (absent := sorted(set(classes) - set(listing.names_in(test)))):
            audit.notes.append(f"Not scored, for lack of test images: {some(absent)}.")
        train, val, test = (
            listing.relabel(name, part, classes)
            for name, part in (("train", train), ("val", val), ("test", test))
        )
        return Splits(
            *(classes, train, val, test, seen, audit.notes, audit.traits),
            test_is_drawn=drawn,
            twins=twins,
            groups_are_given=bool(listing.groups) or not self.near_duplicates,
            val_is_drawn=self.tail is None and not parts["val"],
        )

    def load_test(self, classes: Sequence[str], seen: np.ndarray) -> tuple[Split, list[str]]:
        """Read the test split or, if there is none, whatever the model has not seen."""
        listing = self._list(("train",) if self.folds else ("test",))
        listing = corrected(listing, self.corrections, classes)
        if benchmark.is_benchmark(listing) and tuple(classes) == listing.names:
            return benchmark.load_benchmark_test(listing, classes, seen)
        order = ("train",) if self.folds else ("test", "train", "val")
        part = next((part for part in order if listing.parts[part]), "train")
        audit = Audit(listing.names, listing.notes)
        test = audit.distinct(audit.photos(audit.readable(listing.parts[part], trusted=seen)))
        if part == "test":
            test = self._own_test(test, seen, listing, audit)
        else:
            used = np.isin(audit.fingerprints(test), seen)
            earlier = test.select(used).images
            test = audit.without(test, used, "image(s) that training has used", listed=0)
            test = outside_groups_of(earlier, test, listing.groups, "new", audit)
        return listing.relabel(part, self._regrouped(test, listing, audit), classes), audit.notes

    def _list(self, needed: Sequence[str]) -> Listing:
        """List the data. ``needed`` names the parts for sources to which listing one is work."""
        if self.root is None:
            raise UserError("no data was named. Pass a folder of images or a CSV as --data.")
        if self.root.is_dir():
            if self.group_column:
                raise UserError(
                    f"{self.root} is a folder, and has no column {self.group_column}. Pass a CSV "
                    "as --data, or remove data_source.group_column."
                )
            return list_folders(self.root)
        if not self.root.exists():
            raise UserError(
                f"{self.root} does not exist. Pass a folder of images or a CSV as --data."
            )
        if self.root.suffix.lower() in _ARCHIVES:
            raise UserError(f"{self.root} is an archive. Unpack it and pass the folder as --data.")
        if has_image_suffix(self.root.name):
            raise UserError(f"{self.root} is one image. Pass a folder of class folders as --data.")
        return list_csv(self.root, self.label_column, self.group_column)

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
        self, parts: dict[str, Split], drawn: bool, listing: Listing, audit: Audit
    ) -> tuple[Split, Split, Split, np.ndarray, int]:
        """Give train, val, test, and ``Splits.seen`` and ``twins``. ``drawn`` asks for a test."""
        train, val, test, named = parts["train"], parts["val"], parts["test"], listing.groups
        val = audit.unseen(val, audit.fingerprints(train), "validation image(s) that train has too")
        val = outside_groups_of(train.images, val, named, "validation", audit)
        train, val, test = with_groups((train, val, test), audit, named, self.near_duplicates)
        ratio = imbalance_of(train)
        pooled = {"train": train, "val": val, "test": test}
        if drawn:
            train, test = self._draw_test(train, audit.notes)
        pool = audit.fingerprints(train, val)
        train, held_out = self._cut(train, ratio, audit.notes)
        val = val or held_out.select(~np.isin(held_out.group_keys(), train.group_keys()))
        if not val and self.val_share:
            train, val = self._draw_validation(train, audit.notes)
        # Without a test folder, images that the cut dropped would later pass for test images.
        seen = np.unique(pool if drawn else audit.fingerprints(train, val))
        if not drawn:
            test = pooled["test"] = self._own_test(test, seen, listing, audit)
        twins = note_near_duplicates(pooled, named, audit.notes)
        return train, val, self._regrouped(test, listing, audit), seen, twins

    def _own_test(self, test: Split, seen: np.ndarray, listing: Listing, audit: Audit) -> Split:
        """What the user's test split has that is new to the model."""
        earlier = [*listing.parts["train"].images, *listing.parts["val"].images]
        test = audit.unseen(test, seen, _LEAKED)
        return outside_groups_of(earlier, test, listing.groups, "test", audit)

    def _regrouped(self, test: Split, listing: Listing, audit: Audit) -> Split:
        """Group test images among themselves, so that every later test gives the same intervals."""
        return with_groups([test], audit, listing.groups, self.near_duplicates)[0]

    def _cut(self, train: Split, ratio: float, notes: list[str]) -> tuple[Split, Split]:
        if self.tail is None:
            return train, Split()
        if ratio > BALANCED_RATIO:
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

    def _draw_test(self, train: Split, notes: list[str]) -> tuple[Split, Split]:
        if self.folds:
            rest, held = draw_fold(train, self.fold, self.folds, self.seed)
            cause = f"Fold {self.fold} of {self.folds} is the test split"
        else:
            rest, held = draw_test(train, self.test_share, self.seed)
            cause = "There is no test split"
        notes.append(f"{cause}: held out {len(held):,} of {len(train):,} images.")
        return rest, held

    def _draw_validation(self, train: Split, notes: list[str]) -> tuple[Split, Split]:
        rest, held = draw_validation(train, self.val_share, self.seed)
        notes.append(
            f"There is no validation split: held out {len(held):,} of {len(train):,} images."
        )
        return rest, held
