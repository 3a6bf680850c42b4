"""What the tables with a row for each class share: finding the class, and the rows without one."""

from collections.abc import Collection
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import Table, is_total, title_words
from mmpretrain_ipe.utils.class_names import ClassIndex

CLASS_WORDS = frozenset(
    {"class", "classes", "label", "labels", "category", "species", "klasse", "classe", "clase"}
)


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
