"""A preference that is given as a table: of counts, of weights or of costs."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.fileio.numbers import is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import read_table
from mmpretrain_ipe.preference.class_tables import is_title
from mmpretrain_ipe.preference.costs_file import cost_rules
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.weights_file import class_weights
from mmpretrain_ipe.utils.class_names import ClassIndex


def read_preference_table(
    path: Path, classes: Sequence[str] | Mapping[str, Sequence[str]]
) -> Preference:
    """Read a table, and tell from its header which kind it is."""
    index = ClassIndex(classes)
    try:
        table = read_table(
            path,
            is_data=lambda row: _is_record(row, index),
            is_title=lambda cell: is_title(cell) or (cell in index and not is_number(cell)),
            split_line=_split_line,
        )
        rules = cost_rules(table, index, path)
        return Preference(rules=rules) if rules else class_weights(table, index, path)
    except UserError as error:
        raise PreferenceError(str(error)) from error


def _is_record(row: Row, index: ClassIndex) -> bool:
    """Whether a row has a class and, in another cell, a number."""
    numbers = list(islice((c for c, cell in enumerate(row.cells) if is_number(cell)), 2))
    return bool(numbers) and any(numbers != [c] and n in index for c, n in enumerate(row.cells))


def _split_line(line: str) -> list[str]:
    """Cut ``red fox 5``, ``red fox: 5`` or ``red fox = 5`` before its last word."""
    match = re.fullmatch(r"(.*?)(?:[:=]\s*|\s(?=[^\s:=]))([^\s:=,;]*(?:,\d+)?)", line.strip())
    return list(match.groups()) if match else [line]
