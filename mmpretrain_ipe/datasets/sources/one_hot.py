"""Labels given as a column of 0 and 1 for each class, as Roboflow and ISIC give them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.errors import UserError

_ON = frozenset({"1", "1.0", "1,0", "1.00", "1,00", "true", "yes", "x"})
_OFF = frozenset({"0", "0.0", "0,0", "0.00", "0,00", "false", "no", ""})
# What pandas.get_dummies puts before each class.
_PREFIX = re.compile(r"(label|class|category|target|species|diagnosis|dx)_(?=.)", re.IGNORECASE)
# Roboflow's column for the images that nobody has labelled.
_UNLABELLED = "Unlabeled"


def is_flag_column(cells: Sequence[str]) -> bool:
    """Whether a column holds only 0 and 1, or their like."""
    return {cell.lower() for cell in set(cells)} <= _ON | _OFF


def exclude_each_other(columns: Sequence[Sequence[str]], pivot: Sequence[str]) -> bool:
    """Whether nearly every row has one 1, among the rows where ``pivot`` has it and the others.

    The two are taken apart because a binary label that is mostly 1, beside a rare flag such as
    ``blurry``, also gives most rows one 1.
    """
    singles: dict[bool, list[bool]] = {True: [], False: []}
    for cell, *cells in zip(pivot, *columns, strict=True):
        singles[cell.lower() in _ON].append(sum(c.lower() in _ON for c in cells) == 1)
    return all(sum(rows) >= 0.8 * len(rows) for rows in singles.values())


def one_hot_labels(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], file: Path
) -> list[str]:
    """Give each row the title of its column with a 1, or "" if it has none."""
    names = list(columns)
    if all(map(_PREFIX.match, names)):
        names = [name.split("_", 1)[1] for name in names]
    labels = []
    for line, *cells in zip(lines, *columns.values(), strict=True):
        found = [name for name, cell in zip(names, cells, strict=True) if cell.lower() in _ON]
        if len(found) > 1:
            raise UserError(
                f"{file}, line {line}: the image has {len(found)} labels, {some(found)}. "
                "Give each image one, or delete the column that is no class."
            )
        labels.append(found[0] if found and found[0] != _UNLABELLED else "")
    return labels
