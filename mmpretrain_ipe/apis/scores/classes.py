"""A file that lists a model's classes in order, with or without their training counts."""

from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import decimal_mark, is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import Table, is_total, read_table, title_words
from mmpretrain_ipe.preference.class_tables import CLASS_WORDS, COUNT_WORDS, number_in, titled

_NAME_WORDS = CLASS_WORDS | {"name", "names"}
_COUNT_WORDS = COUNT_WORDS | {"train", "training", "number", "size"}
_INDEX_WORDS = {"id", "index", "idx"}


def read_classes(path: Path) -> tuple[list[str], list[int] | None]:
    """Read a class on each line, or rows of ``class,count``. The header is optional."""
    table = read_table(path, _is_record, _is_title)
    rows = [row for row in table.rows if not is_total(row)]
    if rows and table.width == 1 and _is_title(rows[0].cells[0]):
        rows = rows[1:]
    table = Table(table.header, rows)
    if len(rows) < 2:
        raise UserError(f"{path} lists fewer than two classes. Write one on each line.")
    columns = [c for c in range(table.width) if any(table.column(c))]
    columns = [c for c in columns if c not in titled(table, columns, _INDEX_WORDS)] or columns
    numeric = [c for c in columns if any(map(is_number, table.column(c)))]
    words = [c for c in columns if not all(map(is_number, table.column(c)))]
    name = (titled(table, columns, _NAME_WORDS) or words or columns)[0]
    # Without a header, a column that counts the rows is an index.
    numeric = [c for c in numeric if c != name and not _is_index(table.column(c))]
    counts = titled(table, [c for c in columns if c != name], _COUNT_WORDS) or numeric
    names = table.column(name)
    if odd := [row for row, cell in zip(rows, names, strict=True) if not cell]:
        raise UserError(f"{path}, line {odd[0].line}: the class is blank. Name it.")
    if len(set(names)) < len(names):
        twice = next(cell for cell in names if names.count(cell) > 1)
        raise UserError(f"{path} lists {twice} twice. Keep one row.")
    if len(counts) > 1:
        raise UserError(f"it is unclear which column of {path} has the counts. Keep one.")
    return names, _counts(table, counts[0], path) if counts else None


def _counts(table: Table, column: int, path: Path) -> list[int]:
    mark, counts = decimal_mark(table.column(column)), []
    for row in table.rows:
        where = f"{path}, line {row.line}"
        count = number_in(row.cell(column), where, mark, counts=True)
        if count < 0 or count % 1:
            raise UserError(f"{where}: {count:g} is not a number of training images. Correct it.")
        counts.append(int(count))
    return counts


def _is_record(row: Row) -> bool:
    return row.filled == 1 or any(map(is_number, row.cells))


def _is_title(cell: str) -> bool:
    words = title_words(cell)
    return bool(words) and words <= _NAME_WORDS | _COUNT_WORDS | _INDEX_WORDS and cell[-1].isalpha()


def _is_index(cells: list[str]) -> bool:
    return cells in ([str(n + first) for n in range(len(cells))] for first in (0, 1))
