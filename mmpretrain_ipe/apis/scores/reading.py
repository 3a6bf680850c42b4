"""Opening a file of scores by its suffix, and lining its columns and labels up with the classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmpretrain_ipe.apis.scores.arrays import read_npz, read_predictions
from mmpretrain_ipe.apis.scores.file import ScoreFile
from mmpretrain_ipe.apis.scores.tables import read_score_table
from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.tables import TABLE_SUFFIXES
from mmpretrain_ipe.steering.heads import as_scores
from mmpretrain_ipe.steering.labelled import as_labels
from mmpretrain_ipe.utils.class_names import ClassIndex


@dataclass(frozen=True)
class Scores:
    """A file's scores, checked and in the order of the classes.

    Attributes:
        values: Shape ``(N, C)``.
        columns: The file's column of each class.
        rows: The rows that have a label, shape ``(L,)``.
        labels: Their class indices, shape ``(L,)``.
    """

    file: ScoreFile
    classes: Sequence[str]
    values: Tensor
    columns: Sequence[int]
    rows: Tensor
    labels: Tensor

    @property
    def labelled(self) -> Tensor:
        """The scores of the rows that have a label, shape ``(L, C)``."""
        return self.values if len(self.rows) == len(self.values) else self.values[self.rows]

    @property
    def groups(self) -> list[Any] | None:
        """The groups of the rows that have a label."""
        groups = self.file.groups
        return None if groups is None else [groups[row] for row in self.rows.tolist()]

    def notes(self) -> list[str]:
        """Say what was read, so that a column that was taken amiss shows."""
        counts = self.labels.bincount(minlength=len(self.classes)).tolist()
        absent = [name for name, count in zip(self.classes, counts, strict=True) if not count]
        groups = f" in {len(set(self.groups)):,} groups" if self.groups else ""
        return [
            f"Calibrating on {len(self.rows):,} labelled images{groups}, of {len(counts):,} "
            f"classes: {some(self.classes, 10)}.",
            *self.file.notes,
            *[f"No labelled image is of {some(absent)}."] * bool(absent),
        ]


def read_scores(path: Path, classes: Sequence[str] | None = None) -> Scores:
    """Read scores. ``classes`` orders the columns if they have names, and else names them."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UserError(f"there is no file {path}. Give a table of scores.")
    if suffix in (".npz", ".npy"):
        file = read_npz(path)
    elif suffix in (".pkl", ".pickle"):
        file = read_predictions(path)
    elif suffix in TABLE_SUFFIXES:
        file = read_score_table(path, classes)
    else:
        raise UserError(f"{path} is no file of scores. Give a .csv, .xlsx, .npz or .pkl file.")
    try:
        return _lined_up(file, classes)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _lined_up(file: ScoreFile, classes: Sequence[str] | None) -> Scores:
    count, width = file.scores.shape
    if not count:
        raise UserError("there are no rows of scores. Give a row for each image.")
    numbers = [str(column) for column in range(width)]
    columns = list(file.classes or numbers)
    if len(set(columns)) < width:
        twice = next(name for name in columns if columns.count(name) > 1)
        raise UserError(f"two columns are called {twice or 'nothing'}. Name each class once.")
    index = ClassIndex(classes or columns)
    order = list(range(width))
    # Columns that are only numbered stand in the order of the classes.
    if file.classes is not None and (columns != numbers or all(n in index for n in numbers)):
        order = _column_order(columns, index)
    values = as_scores(file.scores if order == sorted(order) else file.scores[:, order], index)
    rows = [row for row, label in enumerate(file.labels or ()) if label is not None]
    given = [file.labels[row] for row in rows] if file.labels else []
    names = [label for label in set(given) if isinstance(label, str)]
    if all(name.isdecimal() and name not in index for name in names):
        # These count the file's own columns.
        indices = [int(label) if isinstance(label, str) else label for label in given]
        labels = torch.tensor(order).argsort()[as_labels(indices, index)]
    elif file.classes is None and classes is None and not any(name in index for name in names):
        raise UserError(
            f"the labels are names, such as {min(names)}, but the columns have none. Head each "
            "with its class, or list the classes with --classes."
        )
    else:
        labels = as_labels(given, index)
    return Scores(file, index.classes, values, order, torch.tensor(rows, dtype=torch.long), labels)


def _column_order(columns: Sequence[str], index: ClassIndex) -> list[int]:
    found: dict[str, int] = {}
    for column, title in enumerate(columns):
        if (name := index.find(title)) is None or name in found:
            raise UserError(
                f"the column {title} is not one of the classes. Closest: {index.closest(title)[0]}."
            )
        found[name] = column
    if missing := [name for name in index.classes if name not in found]:
        raise UserError(f"there is no column for the class {missing[0]}. Give all classes' scores.")
    return [found[name] for name in index.classes]
