"""A table of expected counts, or of weights, by class."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from statistics import geometric_mean

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.fileio.tables import Row, read_rows

_WEIGHT_WORDS = {"weight", "weights", "factor", "cost", "importance", "priority"}
_COUNT_WORDS = {"count", "counts", "expected", "frequency", "share", "prior", "images", "n"}
_CLASS_WORDS = {"class", "classes", "label", "name", "category", "species"}
# A zero becomes this share of the smallest other value, since a logit must stay finite.
_ZERO = 0.01
_GROUPED = re.compile(r"\d{1,3}(?:[ ,.'\u00a0\u202f]\d{3})+")


def read_class_weights(path: Path, classes: Sequence[str]) -> dict[str, float]:
    """Read ``class,count`` or ``class,weight`` rows into a factor for each class.

    Counts must cover every class, and are scaled so that a typical class has factor 1. Weights may
    cover some, and the others keep 1. The header tells which they are.
    """
    try:
        rows = read_rows(path)
    except UserError as error:
        raise PreferenceError(str(error)) from error
    names = {_key(name): name for name in classes} | {name: name for name in classes}
    header, body, name_column, value_column = _layout(path, rows, names)
    words = _title(header, value_column)
    weights = bool(words & _WEIGHT_WORDS)
    counts = bool(words & _COUNT_WORDS) and not weights
    values: dict[str, float] = {}
    for row in body:
        where, cell = f"{path}, line {row.line}", row.cell(name_column)
        name = names.get(cell) or names.get(_key(cell))
        if name is None and _key(cell) in ("total", "sum"):
            continue
        if name is None:
            closest = get_close_matches(cell, classes, n=1, cutoff=0)[0]
            raise PreferenceError(f"{where}: the model has no class {cell!r}. Closest: {closest}.")
        if name in values:
            raise PreferenceError(f"{where}: {name} is listed twice. Keep one row.")
        values[name] = _number(row.cell(value_column), counts, where)
    if not weights and (missing := [name for name in classes if name not in values]):
        raise PreferenceError(
            f"{path} has no row for {missing[0]} ({len(missing)} missing). Give an expected count "
            "for every class, or head the columns class,weight to leave the others as they are."
        )
    positive = [value for value in values.values() if value] + [1.0] * (len(classes) > len(values))
    if not positive:
        raise PreferenceError(f"every value in {path} is zero. Give some class a value above 0.")
    typical, least = 1 if weights else geometric_mean(positive), _ZERO * min(positive)
    return {name: (value or least) / typical for name, value in values.items()}


def _key(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text).strip().casefold()


def _title(header: Row | None, column: int) -> set[str]:
    return set(_key(header.cell(column)).split()) if header else set()


def _layout(
    path: Path, rows: list[Row], names: dict[str, str]
) -> tuple[Row | None, list[Row], int, int]:
    """Find the header, the rows below it, and the columns of names and of values."""
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in names]
    start = next(
        (i for i, r in enumerate(rows) if sum(map(bool, r.cells)) > 1 and _has_value(r)), -1
    )
    if start < 0:
        raise PreferenceError(
            f"{path} has no row with a class and a number. Write class,count or class,weight rows."
        )
    body, heading = rows[start:], _heading(rows[:start])
    header = heading[0] if heading else None
    columns = range(max(len(row.cells) for row in body))
    known = [len({names.get(_key(row.cell(c))) for row in body} - {None}) for c in columns]
    if not any(known):
        raise PreferenceError(
            f"{path} names none of the model's classes. Write class,count or class,weight rows."
        )
    name_column = _name_column(path, header, body, known)
    for row in heading:
        if _key(row.cell(name_column)) in names:
            raise PreferenceError(
                f"{path}, line {row.line}: the value is not a number. Correct it."
            )
    others = [c for c in columns if c != name_column and _is_number(body[0].cell(c))]
    if len(others) > 1 and header:
        others = [c for c in others if _title(header, c) & (_WEIGHT_WORDS | _COUNT_WORDS)]
    if len(others) != 1 or (header and len(header.cells) > 1 and len(columns) > len(header.cells)):
        raise PreferenceError(
            f"it is unclear which column of {path} has the values. Keep one: count or weight."
        )
    return header, body, name_column, others[0]


def _heading(above: list[Row]) -> list[Row]:
    """The header and the units or notes below it: from the last row with a known title on."""

    def has_title(row: Row) -> bool:
        words = _key(re.sub(r"[(\[].*?[)\]]", " ", " ".join(row.cells))).split()
        known = (_WEIGHT_WORDS | _COUNT_WORDS | _CLASS_WORDS).intersection(words)
        return bool(known) and sum(map(bool, row.cells)) > 1

    return above[max((i for i, row in enumerate(above) if has_title(row)), default=-1) :]


def _name_column(path: Path, header: Row | None, body: list[Row], known: list[int]) -> int:
    """Where classes are numbers, so may a row index or the values be, and the header decides."""
    columns = [c for c, found in enumerate(known) if found]
    columns = [
        c for c in columns if not _title(header, c) & (_WEIGHT_WORDS | _COUNT_WORDS)
    ] or columns
    columns = [c for c in columns if _title(header, c) & _CLASS_WORDS] or columns
    best = max(columns, key=known.__getitem__)
    rivals = [c for c in columns if known[c] == known[best]] if len(known) > 2 else []
    if any(_key(row.cell(c)) != _key(row.cell(best)) for c in rivals for row in body):
        raise PreferenceError(
            f"it is unclear which column of {path} has the classes. Head it class."
        )
    return best


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,'\s]*\d[\d.,'\s]*(?:[eE][-+]?\d+)?%?", cell))


def _has_value(row: Row) -> bool:
    return any(map(_is_number, row.cells))


def _number(cell: str, counts: bool, where: str) -> float:
    text = cell.removesuffix("%").strip()
    if _GROUPED.fullmatch(text) and not text.startswith("0"):
        if counts and "." not in text:
            text = re.sub(r"\D", "", text)
        elif counts or "." not in text:
            raise PreferenceError(
                f"{where}: {cell} could be thousands or a decimal. Write it like 1234 or 1.2340."
            )
    try:
        value = float(text.replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise PreferenceError(f"{where}: {cell!r} is not a number of 0 or more. Correct it.")
    return value
