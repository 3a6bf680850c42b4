"""A table of what each mistake costs: a matrix, or rows of ``true,said,cost``."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import decimal_mark, is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import NOTE_WORDS, Table, is_total, title_words
from mmpretrain_ipe.preference.class_tables import (
    COUNT_WORDS,
    SAID_WORDS,
    TITLE_WORDS,
    TRUE_WORDS,
    WEIGHT_WORDS,
    classes_in,
    count_classes,
    number_in,
    records,
    titled,
)
from mmpretrain_ipe.preference.rules import Rule
from mmpretrain_ipe.utils.class_names import ClassIndex

MAX_PAIRS = 1000 * 1000
_DASHES = ("-", "–", "—")


class _Cell(NamedTuple):
    """The cost, as it is written, of giving one of the ``true`` classes a ``said`` label."""

    true: tuple[str, ...]
    said: tuple[str, ...]
    text: str
    line: int


def cost_rules(table: Table, index: ClassIndex, path: Path) -> list[Rule]:
    """Give a rule for each true class and distinct cost, or none if it is another kind of table."""
    if matrix := _as_matrix(table, index):
        found = _matrix_cells(matrix, index, path)
    elif columns := _list_columns(table, index, path):
        found = _list_cells(table, columns, index, path)
    else:
        return []
    cells, pairs = [], 0
    for cell in found:
        if cell.text and not (cell.text in _DASHES and cell.true == cell.said):
            cells.append(cell)
            pairs += len(cell.true) * len(cell.said)
        if pairs > MAX_PAIRS:
            raise UserError(
                f"{path} is over the limit of {MAX_PAIRS:,} costs, which 1,000 classes have. "
                "Leave the ordinary mistakes blank."
            )
    rules = []
    for true, costs in _costs(cells, path).items():
        by_cost = defaultdict(list)
        for said, cost in costs.items():
            by_cost[cost].append(said)
        rules += [Rule("cost", (true,), cost, tuple(said)) for cost, said in by_cost.items()]
    if not rules:
        raise UserError(f"{path} gives no cost for any mistake. Fill in a cell off the diagonal.")
    return rules


def _costs(cells: list[_Cell], path: Path) -> dict[str, dict[str, float]]:
    """Map each true class and wrong label to what it costs more than the right label."""
    mark = decimal_mark({cell.text for cell in cells})
    values = [number_in(cell.text, f"{path}, line {cell.line}", mark) for cell in cells]
    diagonal = {c.true: value for c, value in zip(cells, values, strict=True) if c.true == c.said}
    costs: dict[str, dict[str, float]] = defaultdict(dict)
    for cell, value in zip(cells, values, strict=True):
        for true in cell.true:
            cost = value - diagonal.get((true,), diagonal.get(cell.true, 0))
            for said in (said for said in cell.said if said != true):
                if not 0 <= cost < math.inf:
                    raise UserError(
                        f"{path}, line {cell.line}: labelling {true} as {said} costs less than the "
                        "right label. Give costs, with 0 on the diagonal, and not gains or counts."
                    )
                if costs[true].setdefault(said, cost) != cost:
                    raise UserError(
                        f"{path}, line {cell.line}: labelling {true} as {said} has two costs. "
                        "Keep one."
                    )
    return costs


def _as_matrix(table: Table, index: ClassIndex) -> Table | None:
    """Give the table under its row of class names, if it has one."""
    options = [table]
    if table.rows and sum(map(is_number, table.rows[0].cells)) > 1:
        # Where the classes are numbers, that row looks like data.
        options.append(Table(table.rows[0], table.rows[1:]))
    for option in options:
        header = option.header
        heads = [cell for cell in header.cells if cell]
        named = [cell for cell in heads if cell in index]
        if len(named) < len(heads) / 2 or {cell.casefold() for cell in named} <= TITLE_WORDS:
            continue
        if len(named) == len(header.cells) == len(option.rows) == option.width - 1:
            return Table(Row(header.line, ["", *header.cells]), option.rows)  # R writes no corner.
        corner = header.cells[0]
        if len(named) > 1:
            if option is table or not (corner in index or is_number(corner)):
                return option
        elif corner not in index and (not corner or title_words(corner) & TRUE_WORDS):
            return option
    return None


def _matrix_cells(table: Table, index: ClassIndex, path: Path) -> Iterator[_Cell]:
    header = table.header
    others = [c for c in range(table.width) if header.cell(c) not in index]
    known = {c: sum(cell in index for cell in table.column(c)) for c in others}
    side = max(titled(table, others, TRUE_WORDS) or others, key=known.__getitem__, default=None)
    if side is None or not table.rows:
        raise UserError(f"{path} does not name its rows. Start each row with its true class.")
    heads = {
        c: classes_in(header, c, index, path)
        for c in range(table.width)
        if c not in others or (c > side and _has_costs(table, c))
    }
    transposed = _is_transposed(header.cell(side), path)
    for row in records(table.rows, side, index):
        own = classes_in(row, side, index, path)
        for column, head in heads.items():
            true, said = (head, own) if transposed else (own, head)
            yield _Cell(true, said, row.cell(column), row.line)


def _has_costs(table: Table, column: int) -> bool:
    title = table.header.cell(column)
    remark = title_words(title) & NOTE_WORDS or is_total(Row(0, [title]))
    return not remark and any(map(is_number, table.column(column)))


def _is_transposed(corner: str, path: Path) -> bool:
    """Whether the corner says that the rows are the labels given, as ``predicted/true`` does."""
    rows, *columns = map(title_words, re.split(r"[\\/]", corner))
    if rows.isdisjoint(SAID_WORDS) or rows & TRUE_WORDS:
        return False
    if columns and columns[0] & TRUE_WORDS and "→" not in corner:
        return True
    raise UserError(
        f'the corner of {path} says "{corner}", so it is unclear what its rows are. Write '
        "true/predicted there if they are the true classes, or else predicted/true."
    )


def _list_columns(table: Table, index: ClassIndex, path: Path) -> tuple[int, int, int] | None:
    """Find the columns of the true class, the label and the cost, if the table lists mistakes."""
    named = [c for c, found in enumerate(count_classes(table, index)) if found]
    values = titled(table, range(table.width), WEIGHT_WORDS)
    named = [c for c in named if c not in values]
    said = titled(table, named, SAID_WORDS)
    true = titled(table, [c for c in named if c not in said], TRUE_WORDS)
    if not (true and said):
        if not said and titled(table, range(table.width), COUNT_WORDS | {"weight", "factor"}):
            return None  # Weights or counts, beside a note that names a class.
        # Without both titles, a column of numbers may be an index or the values.
        named = [c for c in named if c in said or not all(map(is_number, table.column(c)))]
        if len(named) != 2 or not _lists_mistakes(table, named[0], named[1], index):
            return None
        if not table.header.cells:
            true, said = named[:1], named[1:]
        said = said or [c for c in named if true and c not in true]
        true = true or [c for c in named if said and c not in said]
    others = [c for c in values or range(table.width) if c not in true + said]
    costs = [c for c in others if _has_costs(table, c)]
    # A number beyond the last title is the end of an unquoted "1,5".
    overflows = table.header.cells and any(
        _has_costs(table, c) for c in range(len(table.header.cells), table.width)
    )
    if overflows or not len(true) == len(said) == len(costs) == 1:
        raise UserError(
            f"it is unclear which column of {path} is which. For the costs of mistakes, keep three "
            "and head them true,said,cost."
        )
    return true[0], said[0], costs[0]


def _lists_mistakes(table: Table, first: int, second: int, index: ClassIndex) -> bool:
    """Whether two columns name different classes, and not one class by its code and its name."""
    members = cache(index.members)
    pairs = ((members(row.cell(first)), members(row.cell(second))) for row in table.rows)
    return any(one and other and set(one).isdisjoint(other) for one, other in pairs)


def _list_cells(
    table: Table, columns: tuple[int, int, int], index: ClassIndex, path: Path
) -> Iterator[_Cell]:
    for row in records(table.rows, columns[0], index):
        true, said = (classes_in(row, column, index, path) for column in columns[:2])
        yield _Cell(true, said, row.cell(columns[2]), row.line)
