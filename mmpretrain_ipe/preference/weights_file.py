"""A table of expected counts, or of weights, by class."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path
from statistics import geometric_mean

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.fileio.numbers import decimal_mark, is_number, parse_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import Table, read_table, title_words
from mmpretrain_ipe.preference.class_tables import (
    CLASS_WORDS,
    classes_in,
    count_classes,
    is_remark,
    titled,
)
from mmpretrain_ipe.utils.class_names import ClassIndex

_WEIGHT_WORDS = {
    *("weight", "weights", "factor", "factors", "multiplier", "cost", "costs", "importance"),
    *("priority", "gewicht", "faktor", "poids", "peso"),
}
_COUNT_WORDS = {"count", "counts", "expected", "frequency", "share", "prior", "images", "n"}
_VALUE_WORDS = _WEIGHT_WORDS | _COUNT_WORDS
_NAME_WORDS = CLASS_WORDS | {"name"}
_REMEDY = "Write class,count or class,weight rows."


def read_class_weights(
    path: str | Path, classes: Sequence[str] | Mapping[str, Sequence[str]]
) -> dict[str, float]:
    """Read ``class,count`` or ``class,weight`` rows into a factor for each class.

    Counts must cover every class, and are scaled so that a typical class has factor 1. Weights may
    cover some, and the others keep 1. The header tells which they are. A zero stays 0.
    """
    try:
        return _read(path, ClassIndex(classes))
    except UserError as error:
        raise PreferenceError(str(error)) from error


def _read(path: str | Path, index: ClassIndex) -> dict[str, float]:
    table = read_table(path, lambda row: _is_record(row, index), _is_title, _split_line)
    if not any(row.filled > 1 and _has_number(row) for row in table.rows):
        raise UserError(f"{path} has no row with a class and a number. {_REMEDY}")
    name_column = _name_column(path, table, index)
    table = Table(table.header, _records(table, name_column, index))
    value_column = _value_column(path, table, name_column)
    weights = bool(titled(table, [value_column], _WEIGHT_WORDS))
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
        values |= dict.fromkeys(members, _value(row.cell(value_column), mark, not weights, where))
    missing = [name for name in index.classes if name not in values]
    if missing and not weights:
        raise UserError(
            f"{path} has no row for {missing[0]} ({len(missing)} missing). Give an expected count "
            "for every class, or head the columns class,weight to leave the others as they are."
        )
    if not missing and not any(values.values()):
        raise UserError(f"every value in {path} is zero. Give some class a value above 0.")
    typical = 1 if weights else geometric_mean(filter(None, values.values()))
    return {name: value / typical for name, value in values.items()}


def _is_record(row: Row, index: ClassIndex) -> bool:
    """Whether a row has a class and, in another cell, a number."""
    numbers = [c for c, cell in enumerate(row.cells) if is_number(cell)]
    return bool(numbers) and any(numbers != [c] and n in index for c, n in enumerate(row.cells))


def _has_number(row: Row) -> bool:
    return any(map(is_number, row.cells))


def _is_title(cell: str) -> bool:
    return not title_words(cell).isdisjoint(_VALUE_WORDS | _NAME_WORDS)


def _split_line(line: str) -> list[str]:
    """Cut ``red fox 5``, ``red fox: 5`` or ``red fox = 5`` before its last word."""
    match = re.fullmatch(r"(.*?)(?:[:=]\s*|\s(?=[^\s:=]))([^\s:=,;]*(?:,\d+)?)", line.strip())
    return list(match.groups()) if match else [line]


def _name_column(path: str | Path, table: Table, index: ClassIndex) -> int:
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
    """Leave out comments, a total, and the notes or units above the first class."""
    header = table.header
    # Without a header, a first row such as "wolf,lots" looks like one.
    mistyped = header.cell(name_column) in index and not any(map(_is_title, header.cells))
    rows = [header] * mistyped + [r for r in table.rows if not is_remark(r, name_column, index)]
    return list(dropwhile(lambda r: r.cell(name_column) not in index and not _has_number(r), rows))


def _value_column(path: str | Path, table: Table, name_column: int) -> int:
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


def _value(cell: str, mark: str | None, counts: bool, where: str) -> float:
    try:
        value = parse_number(cell, mark, counts)
    except UserError as error:
        raise UserError(f"{where}: {error}") from error
    if value is None or not 0 <= value < math.inf:
        raise UserError(f"{where}: {cell!r} is not a number of 0 or more. Correct it.")
    return value
