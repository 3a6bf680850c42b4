"""The published ``path label`` lists of ImageNet-LT, Places-LT and iNaturalist 2018."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmpretrain.datasets.categories import IMAGENET_CATEGORIES

from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.datasets.sources.paths import PathSpeller
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Split, Splits
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.text import read_text

_SAMPLED_FILES = 200
_MAX_CLASSES = 10**6


@SOURCES.register_module()
class SplitListSource:
    """Images named by lists with a path, a space and a class number on each line.

    The labels keep the lists' numbering. The images are too many to audit: a sample of them is
    looked for, and the lists must have no path in common.

    Args:
        root: The folder from which the images' paths, and those below, start.
        train: The training list.
        val: The validation list, if the data set has one apart from its test list.
        test: The test list.
        classes: The names in the labels' order, or a file with one on each line. Otherwise they are
            MMPretrain's for ImageNet, and else those of the training images' folders.
    """

    def __init__(
        self,
        root: str | Path,
        train: str,
        val: str | None,
        test: str,
        classes: str | Sequence[str] | None = None,
    ) -> None:
        self.root = Path(root).expanduser()
        self.lists = {"train": train, "val": val, "test": test}
        self.classes = classes

    def load(self) -> Splits:
        """Read the three lists."""
        parts = {part: self._read(name) if name else Split() for part, name in self.lists.items()}
        classes = self._given_names() or _names_from_paths(parts["train"])
        for part in parts:
            self._check_labels(part, parts[part], len(classes))
        if absent := np.setdiff1d(np.arange(len(classes)), parts["train"].labels).tolist():
            raise UserError(
                f"{self.lists['train']} has no image of class {some(absent)}. Check that it is "
                "complete, and numbers its classes from 0."
            )
        for first, second in (("train", "val"), ("train", "test"), ("val", "test")):
            if shared := set(parts[first].images).intersection(parts[second].images):
                raise UserError(
                    f"the {first} and {second} lists share {len(shared):,} image(s), such as "
                    f"{min(shared)}. Take them out of one, or set a list that is missing to None."
                )
        return Splits(classes, parts["train"], parts["val"], parts["test"])

    def load_test(self, classes: Sequence[str], seen: np.ndarray) -> tuple[Split, list[str]]:
        """Read the test list, whose numbers must be the model's."""
        test = self._read(str(self.lists["test"]))
        self._check_labels("test", test, len(classes))
        if self._given_names() not in ((), tuple(classes)):
            raise UserError("the config's classes are not the model's. Use the model's own config.")
        absent = len(classes) - len(np.unique(test.labels))
        return test, [f"Not scored, for lack of test images: {absent:,} classes."] if absent else []

    def _read(self, name: str) -> Split:
        if not self.root.is_dir():
            raise UserError(f"{self.root} is not a folder. Pass the data set's folder as --data.")
        file = self.root / name
        if not file.is_file():
            raise UserError(f"{file} is missing. Put the published split list there.")
        samples = sorted(_parse(file))
        prefix = f"{self.root}{os.sep}"
        paths = [path if path.startswith("/") else prefix + path for _, path in samples]
        # Only a path with accents can be in another Unicode form, and a list has a million others.
        speller = PathSpeller()
        for i, (_, listed) in enumerate(samples):
            if not listed.isascii():
                paths[i] = str(speller.on_disk(Path(paths[i])))
        for path in paths[:: max(1, len(paths) // _SAMPLED_FILES)]:
            if not Path(path).is_file():
                raise UserError(f"{path}, listed in {file}, is missing. Unpack the images there.")
        return Split(paths, np.array([label for label, _ in samples], dtype=np.int64))

    def _given_names(self) -> tuple[str, ...]:
        if isinstance(self.classes, str):
            lines = read_text(self.root / self.classes).splitlines()
            return _distinct([line.strip() for line in lines if line.strip()])
        return _distinct(self.classes or ())

    def _check_labels(self, part: str, split: Split, num_classes: int) -> None:
        if split and split.labels[-1] >= num_classes:
            raise UserError(
                f"{self.lists[part]} has the label {split.labels[-1]}, but there are only "
                f"{num_classes:,} classes. Use the lists and the names of one data set."
            )


def _parse(file: Path) -> list[tuple[int, str]]:
    """Read a list as (label, path) pairs."""
    samples = []
    for number, line in enumerate(read_text(file).replace("\\", "/").split("\n"), start=1):
        fields = line.strip().rsplit(maxsplit=1)
        if len(fields) == 2 and fields[1].isdecimal() and int(fields[1]) < _MAX_CLASSES:
            samples.append((int(fields[1]), fields[0]))
        elif fields:
            raise UserError(f"{file}, line {number}: write a path, a space and a class number.")
    if not samples:
        raise UserError(f"{file} is empty. Put the published split list there.")
    return samples


def _names_from_paths(train: Split) -> tuple[str, ...]:
    """Name each class by what sets its folder apart, or by its number if it has none to itself."""
    folders = [Path(str(train.images[indices[0]])).parent for indices in train.members()]
    count = int(train.labels[-1]) + 1
    if len(set(folders)) < max(count, 2):
        return tuple(map(str, range(count)))
    synsets = [folder.name for folder in folders if re.fullmatch(r"n\d{8}", folder.name)]
    if len(synsets) == len(IMAGENET_CATEGORIES) and synsets == sorted(synsets):
        return _distinct([name.split(",")[0] for name in IMAGENET_CATEGORIES])
    common = os.path.commonpath([folder.absolute() for folder in folders])
    names = [folder.absolute().relative_to(common).as_posix() for folder in folders]
    # Places files its classes under their first letter, as in a/airfield.
    return _distinct([re.sub(r"^(.)/(?=\1)", "", name) for name in names])


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Add the label to names that occur twice, as ImageNet's "crane" does."""
    counts = Counter(names)
    return tuple(f"{name} ({i})" if counts[name] > 1 else name for i, name in enumerate(names))
