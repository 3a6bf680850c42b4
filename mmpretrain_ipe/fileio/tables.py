"""Reading a table, and finding its header among titles, export details and units."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import is_number
from mmpretrain_ipe.fileio.rows import LineSplitter, Row, RowTest, split_rows
from mmpretrain_ipe.fileio.text import Log, log_to_console, read_text
from mmpretrain_ipe.fileio.workbooks import WORKBOOK_SUFFIXES, read_sheets

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
NOTE_WORDS = frozenset({"note", "notes", "comment", "comments", "remark", "remarks"})
_HEADER_WITHIN_ROWS = 100
# A unit in brackets, or a rule as in Markdown.
_UNIT_OR_RULE = re.compile(r"[(\[].*[)\]]|[-=:_]*")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|合计|合計):?", re.I)

TitleTest = Callable[[str], bool]


@dataclass(frozen=True)
class Table:
    """A table without what stands above its header.

    Attributes:
        header: The column titles. It has no cells if the table has no header.
        rows: The rows below it. They may include notes and a total, which only the caller can tell
            from a mistyped row.
        is_list: Whether the lines had no separator, and were cut by the caller's ``split_line``.
    """

    header: Row
    rows: list[Row]
    is_list: bool = False

    @property
    def width(self) -> int:
        """The number of columns."""
        return max(len(row.cells) for row in (self.header, *self.rows))

    def column(self, index: int) -> list[str]:
        """List a column's cells, one for each row."""
        return [row.cell(index) for row in self.rows]


def read_table(
    path: str | Path,
    is_data: RowTest,
    is_title: TitleTest,
    split_line: LineSplitter | None = None,
    log: Log = log_to_console,
) -> Table:
    """Read a text table or a workbook.

    Args:
        is_data: Whether a row is surely one of the table's records. It picks the separator and the
            sheet, and the header is sought above the first such row.
        is_title: Whether a cell is a column title that the caller knows. Others are allowed.
        split_line: Cuts a line of a list that has no separator, such as ``path label``.
        log: Is told the encoding, unless that is UTF-8.
    """
    if Path(path).suffix.lower() not in WORKBOOK_SUFFIXES:
        rows, is_list = split_rows(read_text(path, log), path, is_data, split_line)
        return replace(_find_header(rows, is_data, is_title), is_list=is_list)
    sheets = {
        name: _find_header(rows, is_data, is_title) for name, rows in read_sheets(path).items()
    }
    found = (
        [name for name, table in sheets.items() if _first_record(table.rows, is_data)]
        or [name for name, table in sheets.items() if any(map(is_title, table.header.cells))]
        or [name for name, table in sheets.items() if table.rows][:1]
    )
    if len(found) > 1:
        raise UserError(
            f'{path} has such a table on both sheets "{found[0]}" and "{found[1]}". '
            "Put all rows on one sheet, or hide the others."
        )
    return sheets[found[0]] if found else Table(Row(0, []), [])


def is_total(row: Row) -> bool:
    """Whether a row calls itself the total of the others."""
    return any(map(_TOTAL.fullmatch, row.cells))


def title_words(title: str) -> set[str]:
    """Split a title such as ``className`` or ``Expected count (n)`` into lower-case words."""
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold()))


def title_key(title: str) -> str:
    """Reduce a title such as ``Image_ID`` to its letters, in lower case."""
    return re.sub(r"[\W\d_]", "", title.lower())


def _first_record(rows: list[Row], is_data: RowTest) -> Row | None:
    return next((row for row in rows if row.filled > 1 and is_data(row)), None)


def _find_header(rows: list[Row], is_data: RowTest, is_title: TitleTest) -> Table:
    """Take for the header the row above the data with most known titles, then the fullest."""
    record = _first_record(rows, is_data)
    start = rows.index(record) if record else _HEADER_WITHIN_ROWS
    above = [row for row in rows[:start] if not all(map(_UNIT_OR_RULE.fullmatch, row.cells))]
    ranks = {}
    for index, row in enumerate(above[:_HEADER_WITHIN_ROWS]):
        titles = sum(is_title(cell) for cell in row.cells if cell)
        # pandas leaves the title of its index empty, so ",count" is a header too.
        if len(row.cells) > 1 and (titles or (record and not _is_like(row, record))):
            comment = row.cells[0].startswith("#") and row.cells[0] != "#"
            # With no record in sight, all but the first of equal rows are data.
            place = index if record else -index
            ranks[index] = (titles > 0, not comment, titles, row.filled, place)
    best = max(ranks, key=ranks.__getitem__, default=-1)
    header = above[best] if ranks else Row(0, [])
    below = [row for row in above[best + 1 :] if header.cells or row.filled > 1 or is_data(row)]
    # Files that were joined end to end repeat their header.
    return Table(header, [row for row in below + rows[start:] if row.cells != header.cells])


def _is_like(row: Row, record: Row) -> bool:
    """Whether a row has a number where a record has one, so that it is a record with a typo."""
    return any(is_number(a) and is_number(b) for a, b in zip(row.cells, record.cells, strict=False))
