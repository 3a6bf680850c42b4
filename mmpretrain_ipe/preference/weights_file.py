"""A table of expected counts, or of weights, by class."""

import math
from pathlib import Path
from statistics import geometric_mean

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import decimal_mark, is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import Table
from mmpretrain_ipe.preference.class_tables import (
    CLASS_WORDS,
    COUNT_WORDS,
    WEIGHT_WORDS,
    classes_in,
    count_classes,
    is_title,
    number_in,
    records,
    titled,
)
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.utils.class_names import ClassIndex

_VALUE_WORDS = WEIGHT_WORDS | COUNT_WORDS
_NAME_WORDS = CLASS_WORDS | {"name"}
_REMEDY = "Write class,count or class,weight rows."


def class_weights(table: Table, index: ClassIndex, path: Path) -> Preference:
    """Read ``class,count`` or ``class,weight`` rows into a factor for each class.

    Counts must cover every class, and are scaled so that a typical class has factor 1. Weights may
    cover some, and the others keep 1. The header tells which they are. A zero stays 0.
    """
    if not any(row.filled > 1 and any(map(is_number, row.cells)) for row in table.rows):
        raise UserError(f"{path} has no row with a class and a number. {_REMEDY}")
    name_column = _name_column(path, table, index)
    table = Table(table.header, _records(table, name_column, index))
    value_column = _value_column(path, table, name_column)
    weights = bool(titled(table, [value_column], WEIGHT_WORDS))
    mark = decimal_mark(table.column(value_column))

    values: dict[str, float] = {}
    for row in table.rows:
        where, members = f"{path}, line {row.line}", classes_in(row, name_column, index, path)
        if len(members) > 1 and not weights:
            raise UserError(
                f"{where}: {row.cell(name_column)} is {len(members)} classes. Give each its count."
            )
        if twice := [name for name in members if name in values]:
            raise UserError(f"{where}: {twice[0]} is listed twice. Keep one row.")
        value = number_in(row.cell(value_column), where, mark, counts=not weights)
        if not 0 <= value < math.inf:
            raise UserError(f"{where}: {value:g} is not a number of 0 or more. Correct it.")
        values |= dict.fromkeys(members, value)
    missing = [name for name in index.classes if name not in values]
    if missing and not weights:
        raise UserError(
            f"{path} has no row for {missing[0]} ({len(missing)} missing). Give an expected count "
            "for every class, or head the columns class,weight to leave the others as they are."
        )
    if not missing and not any(values.values()):
        raise UserError(f"every value in {path} is zero. Give some class a value above 0.")
    typical = 1 if weights else geometric_mean(filter(None, values.values()))
    factors = {name: value / typical for name, value in values.items()}
    return Preference(class_weights=factors, weights_are_mix=not weights)


def _name_column(path: Path, table: Table, index: ClassIndex) -> int:
    """Where classes are numbers, so may a row index or the values be, and the header decides."""
    known = count_classes(table, index)
    columns = [c for c, found in enumerate(known) if found]
    if not columns:
        raise UserError(
            f"{path} names none of the model's classes, such as {', '.join(index.classes[:3])}. "
            f"{_REMEDY}"
        )
    columns = [c for c in columns if not titled(table, [c], _VALUE_WORDS)] or columns
    columns = titled(table, columns, _NAME_WORDS) or columns
    best = max(columns, key=known.__getitem__)
    rivals = [c for c in columns if c != best and known[c] == known[best]] if len(known) > 2 else []
    for column in rivals:
        if any(index.members(r.cell(column)) != index.members(r.cell(best)) for r in table.rows):
            raise UserError(f"it is unclear which column of {path} has the classes. Head it class.")
    return best


def _records(table: Table, name_column: int, index: ClassIndex) -> list[Row]:
    header = table.header
    # Without a header, a first row such as "wolf,lots" looks like one.
    mistyped = header.cell(name_column) in index and not any(map(is_title, header.cells))
    return records([header] * mistyped + table.rows, name_column, index)


def _value_column(path: Path, table: Table, name_column: int) -> int:
    others = [c for c in range(table.width) if c != name_column]
    numeric = [c for c in others if any(map(is_number, table.column(c)))]
    named = titled(table, others, _VALUE_WORDS)
    found = [c for c in named if c in numeric] or named or numeric
    # A number beyond the last title is the end of an unquoted "1,5".
    overflows = table.header.cells and max(numeric, default=0) >= len(table.header.cells)
    if len(found) != 1 or overflows:
        raise UserError(
            f"it is unclear which column of {path} has the values. Keep one: count or weight."
        )
    return found[0]
