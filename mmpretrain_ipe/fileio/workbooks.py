"""Reading the sheets of an Excel or OpenDocument workbook as rows of text."""

from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.rows import Row, tidy_rows
from mmpretrain_ipe.fileio.text import read_bytes

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_UNPACKED_BYTES = 500 * 10**6
MAX_CELLS = 20 * 10**6


def read_sheets(path: str | Path) -> dict[str, list[Row]]:
    """Read the visible sheets, by name. A formula gives the value that was saved with it."""
    data = read_bytes(path)
    try:
        if _unpacked_size(data) > MAX_UNPACKED_BYTES:
            raise UserError(
                f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES // 10**6} MB. "
                "Save the one sheet as CSV."
            )
        # The library cannot list the merged cells of an OpenDocument file.
        merged = Path(path).suffix.lower() != ".ods"
        book = CalamineWorkbook.from_filelike(BytesIO(data))
        return {
            sheet.name: _rows(
                book.get_sheet_by_name(sheet.name, load_merged_cells=merged), merged, path
            )
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except (CalamineError, BadZipFile) as error:
        raise UserError(
            f"cannot read {path} as a workbook: {first_line(error)}. Save it as .xlsx or CSV, "
            "without a password."
        ) from error


def _unpacked_size(data: bytes) -> int:
    if not is_zipfile(BytesIO(data)):
        return len(data)
    with ZipFile(BytesIO(data)) as archive:
        return sum(part.file_size for part in archive.infolist())


def _rows(sheet: CalamineSheet, merged: bool, path: str | Path) -> list[Row]:
    bottom, right = sheet.end or (0, 0)
    if (bottom + 1) * (right + 1) > MAX_CELLS:
        raise UserError(
            f'sheet "{sheet.name}" of {path} spans over the limit of {MAX_CELLS:,} cells. '
            "Clear the cells outside the table, or save it as CSV."
        )
    grid = [list(map(_as_text, values)) for values in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged down over several rows is meant for each, but is stored in the first.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    return tidy_rows(enumerate(grid, start=1))


def _as_text(value: object) -> str:
    """Write a value as the spreadsheet would in a CSV, where the class 3 is not ``3.0``."""
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
