"""Reading text tables as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mmpretrain_ipe.errors import UserError

MAX_BYTES = 100 * 10**6
# In order of precedence: cells hold a comma far more often than a semicolon or a tab.
_SEPARATORS = "\t;,"
_SAMPLE_LINES = 500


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


def read_text(path: str | Path) -> str:
    """Read a UTF-8 file of at most ``MAX_BYTES``, with every line ending as a line feed."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error


def read_rows(path: str | Path) -> list[Row]:
    """Read a table separated by commas, semicolons or tabs, or as Excel's ``sep=`` line says.

    Blank rows and empty columns on the left are dropped. Titles and headers stay in as rows.
    """
    lines = read_text(path).split("\n")
    if declared := re.fullmatch(r'"?sep=(.)"?[\s,;]*', lines[0], flags=re.IGNORECASE):
        separator, lines[0] = declared[1], ""
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(lines, candidate))
    rows = list(_parse(lines, separator, path))
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows] if margin else rows


def _fit(lines: list[str], separator: str) -> tuple[int, int]:
    """Rank a separator by the lines that it splits, then by the quotes that it explains."""
    sample = islice((line[:10_000] for line in lines if line.strip()), _SAMPLE_LINES)
    rows = [line.strip(" \t").replace("\0", "") for line in sample]
    split = [
        next(csv.reader([row], delimiter=separator, skipinitialspace=True), []) for row in rows
    ]
    quotes = sum(cell.count('"') for cells in split for cell in cells)
    return sum(len(cells) > 1 for cells in split), -quotes


def _parse(lines: list[str], separator: str, path: str | Path) -> Iterator[Row]:
    # An open quote swallows the rest of the file in silence, this added blank line included.
    ended = (f"{line}\n" for line in [*lines, ""])
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if start <= len(lines) < reader.line_num:
                raise csv.Error("a quote is never closed")
            if cells:
                yield Row(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}, line {start}: {error}. Check that line's quotes.") from error
