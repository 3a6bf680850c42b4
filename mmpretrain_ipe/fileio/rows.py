"""The rows of a table, and cutting them out of text."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mmpretrain_ipe.errors import UserError

# In order of precedence: cells hold a comma far more often than a semicolon or a tab.
_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 100
# An apostrophe keeps a spreadsheet from running such a cell as a formula. `predict` writes one.
_ESCAPED_FORMULA = re.compile(r"'\s*[-=+@＝＋＠－]")
# A spreadsheet runs a cell that starts like this as a formula. A negative integer is harmless.
_FORMULA = re.compile(r"[\t\r\n]|\s*(?:[=+@＝＋＠－]|-(?![1-9][0-9]*\Z))")


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


@dataclass(frozen=True, slots=True)
class Row:
    """A row that is not blank.

    Attributes:
        line: The line of the file on which it starts, from 1.
        cells: Its cells without padding, up to the last one that is not empty.
    """

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Give a cell, which is empty past the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return len(self.cells) - self.cells.count("")


RowTest = Callable[[Row], bool]
LineSplitter = Callable[[str], list[str]]


def tidy_rows(records: Iterable[tuple[int, list[str]]]) -> list[Row]:
    """Turn (line, cells) pairs into rows, without padding, blank rows or empty first columns."""
    rows = []
    for line, record in records:
        cells = [cell.strip() for cell in record]
        cells = [c[1:] if c[:1] == "'" and _ESCAPED_FORMULA.match(c) else c for c in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows] if margin else rows


def split_rows(
    text: str, path: str | Path, is_data: RowTest, split_line: LineSplitter | None
) -> tuple[list[Row], bool]:
    """Cut text into rows by the separator that gives most rows of data, or by ``split_line``.

    Returns:
        The rows, and whether ``split_line`` made them.
    """
    lines = ["" if line.startswith("```") else line for line in text.replace("\0", "").split("\n")]
    if declared := re.fullmatch(r'"?sep=(.)"?[\s,;]*', lines[0], flags=re.IGNORECASE):
        return tidy_rows(_parse(["", *lines[1:]], declared[1], path)), False
    sample = list(islice((line[:10_000].strip() for line in lines if line.strip()), _SAMPLE_LINES))
    fits = {
        separator: _fit([_cut(line, separator) for line in sample], is_data)
        for separator in _SEPARATORS
    }
    separator = max(fits, key=fits.__getitem__)
    if split_line and _fit(map(split_line, sample), is_data)[0] > fits[separator][0]:
        return tidy_rows(enumerate(map(split_line, lines), start=1)), True
    return tidy_rows(_parse(lines, separator, path)), False


def _cut(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _fit(records: Iterable[list[str]], is_data: RowTest) -> tuple[int, int, int]:
    """Rank a way to cut lines by the data rows, the lines split, and the quotes explained."""
    cut = list(records)
    rows = tidy_rows((0, cells) for cells in cut if len(cells) > 1)
    quotes = sum(cell.count('"') for cells in cut for cell in cells)
    return sum(map(is_data, rows)), len(rows), -quotes


def _parse(lines: list[str], separator: str, path: str | Path) -> Iterator[tuple[int, list[str]]]:
    # An open quote swallows the rest of the file in silence, this added blank line included.
    ended = (f"{line}\n" for line in [*lines, ""])
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for record in reader:
            if start <= len(lines) < reader.line_num:
                raise csv.Error("a quote is never closed")
            yield start, record
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: {error}. Check that line's quotes.") from error
