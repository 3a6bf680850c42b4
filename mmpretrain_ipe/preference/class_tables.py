"""What the tables with a row for each class share: titles, and reading a row's cells."""

from collections.abc import Collection
from itertools import dropwhile
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import is_number, parse_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import Table, is_total, title_words
from mmpretrain_ipe.utils.class_names import ClassIndex

CLASS_WORDS = {
    *("class", "classes", "label", "labels", "category", "species", "klasse", "classe", "clase")
}
WEIGHT_WORDS = {
    *("weight", "weights", "factor", "factors", "multiplier", "cost", "costs", "penalty"),
    *("importance", "priority", "gewicht", "faktor", "kosten", "poids", "peso"),
}
COUNT_WORDS = {"count", "counts", "expected", "frequency", "share", "prior", "images", "n"}
TRUE_WORDS = {"true", "truth", "actual", "real", "gt", "from"}
SAID_WORDS = {"said", "predicted", "prediction", "pred", "called", "given", "as", "to"}
TITLE_WORDS = {"name", *CLASS_WORDS, *WEIGHT_WORDS, *COUNT_WORDS, *TRUE_WORDS, *SAID_WORDS}


def is_title(cell: str) -> bool:
    """Whether a cell could head a column of counts, weights or costs, or of their classes."""
    return not title_words(cell).isdisjoint(TITLE_WORDS)


def titled(table: Table, columns: Collection[int], words: Collection[str]) -> list[int]:
    """List those of the columns whose title has one of the words."""
    return [c for c in columns if not title_words(table.header.cell(c)).isdisjoint(words)]


def count_classes(table: Table, index: ClassIndex) -> list[int]:
    """Count, for each column, the different cells that name a class."""
    return [sum(cell in index for cell in set(table.column(c))) for c in range(table.width)]


def is_remark(row: Row, column: int, index: ClassIndex) -> bool:
    """Whether a row is a total or a ``#`` comment, and not about a class such as ``#1 Grade``."""
    if row.cell(column) in index:
        return False
    if row.cells[0].startswith("#") and (column == 0 or row.filled == 1):
        return row.filled == 1 or not any(name.startswith("#") for name in index.classes)
    return is_total(row)


def records(rows: list[Row], column: int, index: ClassIndex) -> list[Row]:
    """Leave out comments, a total, and the notes or units above the first class or number."""

    def is_note(row: Row) -> bool:
        return row.cell(column) not in index and not any(map(is_number, row.cells))

    return list(dropwhile(is_note, (row for row in rows if not is_remark(row, column, index))))


def classes_in(row: Row, column: int, index: ClassIndex, path: str | Path) -> tuple[str, ...]:
    """Give the class that a row is about, or the members of its group."""
    where, cell = f"{path}, line {row.line}", row.cell(column)
    if not cell:
        raise UserError(f"{where}: the class is blank. Name it, or delete the row.")
    try:
        members = index.members(cell)
    except UserError as error:
        raise UserError(f"{where}: {error}") from error
    if not members:
        closest = ", ".join(index.closest(cell))
        raise UserError(f"{where}: the model has no class {cell!r}. Closest: {closest}.")
    return (cell,) if cell in members else members


def number_in(cell: str, where: str, mark: str | None, counts: bool = False) -> float:
    """Read a cell as ``parse_number`` does, and say ``where`` it is if that fails."""
    try:
        value = parse_number(cell, mark, counts)
    except UserError as error:
        raise UserError(f"{where}: {error}") from error
    if value is None:
        raise UserError(f"{where}: {cell!r} is not a number. Correct it.")
    return value
