"""Labels given as a column of 0 and 1 for each class, as Roboflow and ISIC give them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import parse_number

_FLAG_WORDS = {"true": 1, "yes": 1, "x": 1, "false": 0, "no": 0, "": 0}
# The share of a column that must be 0 or 1 for the rest to count as typos.
_MOST = 0.8
# What pandas.get_dummies puts before each class.
_PREFIX = re.compile(r"(label|class|category|target|species|diagnosis|dx)_(?=.)", re.IGNORECASE)
# Roboflow's column for the images that nobody has labelled.
_UNLABELLED = "Unlabeled"


def is_flag_column(cells: Sequence[str]) -> bool:
    """Whether a column holds 0 and 1, or their like, apart from a few typos."""
    counts = Counter(filter(None, cells))
    flags = sum(count for cell, count in counts.items() if _flag(cell) is not None)
    return flags >= _MOST * counts.total()


def exclusiveness(columns: Sequence[Sequence[str]], pivot: Sequence[str]) -> float:
    """Give 1 for one-hot columns, and at most 0 if ``pivot``, one of them, ignores the others.

    It comes from the share of rows with a single 1, taken apart where ``pivot`` is 1 and where it
    is 0. Over all rows, a binary label that is mostly 1 beside a rare flag would score high too.
    """
    singles: dict[bool, list[bool]] = {True: [], False: []}
    for cell, *cells in zip(pivot, *columns, strict=True):
        singles[_flag(cell) == 1].append(list(map(_flag, cells)).count(1) == 1)
    return sum(sum(rows) / len(rows) if rows else 1 for rows in singles.values()) - 1


def one_hot_labels(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], file: Path
) -> list[str]:
    """Give each row the title of its column with a 1, or "" if it has none."""
    names = list(columns)
    if all(map(_PREFIX.match, names)):
        names = [name.split("_", 1)[1] for name in names]
    labels = []
    for line, *cells in zip(lines, *columns.values(), strict=True):
        flags = list(map(_flag, cells))
        if None in flags:
            place = flags.index(None)
            raise UserError(
                f'{file}, line {line}: {names[place]} is "{cells[place]}". Write 0 or 1.'
            )
        found = [name for name, flag in zip(names, flags, strict=True) if flag]
        if len(found) > 1:
            raise UserError(
                f"{file}, line {line}: the image has {len(found)} labels, {some(found)}. "
                "Give each image one, or delete the column that is no class."
            )
        labels.append(found[0] if found and found[0] != _UNLABELLED else "")
    return labels


@lru_cache(maxsize=256)
def _flag(cell: str) -> float | None:
    """Read a cell as 0 or 1, or give ``None``."""
    value = _FLAG_WORDS.get(cell.lower(), parse_number(cell, mark="."))
    return value if value in (0, 1) else None
