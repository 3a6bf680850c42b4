"""Telling which columns of a table hold the paths, the labels, the splits and the groups."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from mmpretrain_ipe.datasets.sources.group_column import GROUP_HEADER
from mmpretrain_ipe.datasets.sources.listing import SPLIT_WORDS, some
from mmpretrain_ipe.datasets.sources.one_hot import (
    exclusiveness,
    is_flag_column,
    one_hot_labels,
)
from mmpretrain_ipe.datasets.sources.path_lists import join_label_words, split_after_path
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import (
    NOTE_WORDS,
    Table,
    is_total,
    read_table,
    title_key,
    title_words,
)
from mmpretrain_ipe.fileio.text import Log

# Headers are compared in lower case, with letters only.
_PATH_HEADER = re.compile("(image|img|photo|picture)?(file)?(path|name|id)?")
_LABEL_HEADER = re.compile("(gt)?(labels?|class|category|target|species|diagnosis|dx)(name|id)?")
_CORRECTION_HEADER = re.compile(
    "(correct(ed|ions?)?|true|truth|groundtruth|gt|actual|fixed|new|final|shouldbe)(label|class)?"
    "|(label|class)(corrected|true|fixed|new|final)"
)
_PREDICT_HEADER = re.compile("label|score|probability|needsreview|error|unfamiliar")
_MAX_COLUMNS = 20_000
_PARTLY_ONE_HOT, _ONE_HOT = 0.5, 0.8

Columns = dict[int, list[str]]


@dataclass(frozen=True)
class LabelTable:
    """The rows below a table's header, and what they say.

    Attributes:
        path: The column of the paths.
        split: The column of the splits, if there is one.
        labels: The label of each row, as it is written.
        label_title: Where the labels were found, for the log.
        groups: The columns that may hold groups, by their headers.
    """

    rows: list[Row]
    path: int
    split: int | None
    labels: list[str]
    label_title: str
    groups: dict[str, int]


def read_label_table(
    file: Path, label_column: str | None, group_column: str | bool | None, log: Log
) -> LabelTable:
    """Read a table, and find its columns by their headers or, failing that, by what they hold."""
    table = _read(file, log)
    titles = {c: table.header.cell(c) or f"column {c + 1}" for c in range(table.width)}
    columns = {c: table.column(c) for c in titles}
    # An empty label column stays, or another one would be taken for it.
    columns = {c: cells for c, cells in columns.items() if any(cells) or _is_label_title(titles[c])}

    path = _path_column(columns, titles, file)
    del columns[path]
    split = _split_column(columns, titles)
    if split is not None:
        del columns[split]
    if not columns:
        raise UserError(f"{file} has no labels. Give each row a path, a comma and a label.")
    groups = _group_columns(columns, titles, label_column, group_column, file)
    # Alone, or headed just "group", such a column may be the labels.
    one_hot = sum(map(is_flag_column, columns.values())) > 1
    others = {
        c: cells
        for c, cells in columns.items()
        if c not in groups or (title_key(titles[c]) == "group" and not group_column and not one_hot)
    }
    columns = others if _holds_labels(others, titles) else columns

    from_predict = {"label", "score", "needsreview"} <= set(map(title_key, titles.values()))
    if label_column is None and from_predict:
        labels, title = _corrected_predictions(columns, titles, file)
    elif label_column is None and (flags := _one_hot_columns(columns, table.header, file)):
        lines = [row.line for row in table.rows]
        labels = one_hot_labels({titles[c]: columns[c] for c in flags}, lines, file)
        title = f"the one-hot columns {some([titles[c] for c in flags])}"
    else:
        column = _label_column(columns, titles, label_column, file)
        labels, title = columns[column], titles[column]
        groups = [c for c in groups if c != column]
    return LabelTable(table.rows, path, split, labels, title, {titles[c]: c for c in groups})


def _read(file: Path, log: Log) -> Table:
    table = read_table(file, _names_image, _is_title, split_after_path, log)
    # Under a header, the images may be named without their suffix.
    labelled = any(row.filled > 1 and _names_image(row) for row in table.rows)
    if not table.rows or not (labelled or any(map(_is_path_title, table.header.cells))):
        raise UserError(
            f"{file} lists no labelled images. Give each row a path, a comma and a label."
        )
    last = table.rows[-1]
    if len(table.rows) > 1 and is_total(Row(last.line, last.cells[:1])) and not _names_image(last):
        table = replace(table, rows=table.rows[:-1])
    if table.width > _MAX_COLUMNS:
        raise UserError(f"{file} is over the limit of {_MAX_COLUMNS:,} columns. Delete some.")
    titled = table.width == len(table.header.cells) and any(map(_is_title, table.header.cells))
    if table.is_list and not titled:
        return Table(Row(0, []), join_label_words(table.rows, file))
    return table


def _path_column(columns: Columns, titles: dict[int, str], file: Path) -> int:
    files = {index: sum(map(has_image_suffix, cells)) for index, cells in columns.items()}
    enough = max(files.values()) / 2
    found = [index for index in columns if files[index] >= enough]
    for title in ("path", "imagepath", "filepath"):
        if exact := [index for index in found if title_key(titles[index]) == title]:
            return exact[0]
    if len(found) > 1:
        found = [index for index in found if _is_path_title(titles[index])] or found
        found = [
            index for index in found if title_key(titles[index]) not in ("id", "name")
        ] or found
    if len(found) > 1:
        raise UserError(
            f"cannot tell which of {some([titles[index] for index in found])} in {file} holds the "
            'images. Head that column "path".'
        )
    return found[0]


def _split_column(columns: Columns, titles: dict[int, str]) -> int | None:
    for index in columns:
        if title_key(titles[index]) == "split":
            return index
    for index, cells in columns.items():
        words = [cell.lower() in SPLIT_WORDS for cell in cells if cell]
        if len(columns) > 1 and sum(words) > len(words) / 2 and not _is_label_title(titles[index]):
            return index
    return None


def _group_columns(
    columns: Columns,
    titles: dict[int, str],
    label_column: str | None,
    wanted: str | bool | None,
    file: Path,
) -> list[int]:
    if wanted is False:
        return []
    if wanted is None:
        found = [c for c in columns if GROUP_HEADER.fullmatch(title_key(titles[c]))]
        # "person" and "camera" may also head one-hot columns.
        found = [c for c in found if not is_flag_column(columns[c])]
        return [c for c in found if titles[c].casefold() != (label_column or "").casefold()]
    if not (found := [c for c in columns if titles[c].casefold() == str(wanted).casefold()]):
        raise UserError(
            f'{file} has no column "{wanted}" with groups in it. Correct data_source.group_column.'
        )
    return found[:1]


def _holds_labels(columns: Columns, titles: dict[int, str]) -> bool:
    return any(
        _is_label_title(titles[c]) or _could_be_labels(columns[c], titles[c]) for c in columns
    )


def _corrected_predictions(
    columns: Columns, titles: dict[int, str], file: Path
) -> tuple[list[str], str]:
    """Read the table that ``predict`` wrote, where a person may have added a column of labels."""
    ranked = [c for c in columns if title_key(titles[c]) == "label"]
    label = min(ranked, key=lambda c: len(titles[c]))  # Not label_2, the runner-up.
    predicted = {cell.casefold() for c in ranked for cell in columns[c] if cell}
    added = [c for c in columns if not _PREDICT_HEADER.fullmatch(title_key(titles[c]))]
    corrections = [c for c in added if _CORRECTION_HEADER.fullmatch(title_key(titles[c]))]
    # "correct" may also head a column of yes and no.
    corrections = [c for c in corrections if not is_flag_column(columns[c])]
    if len(corrections) == 1:
        pairs = zip(columns[corrections[0]], columns[label], strict=True)
        return [new or old for new, old in pairs], f"{titles[corrections[0]]}, or else in label,"
    for column in corrections or added:
        cells = [cell.casefold() for cell in columns[column] if cell]
        if corrections or sum(cell in predicted for cell in cells) > len(cells) / 2:
            raise UserError(
                f"cannot tell whether {titles[column]} in {file} corrects the predicted labels. "
                'If so, head that column, and no other, "corrected". If not, delete it.'
            )
    return columns[label], titles[label]


def _one_hot_columns(columns: Columns, header: Row, file: Path) -> list[int]:
    """List the columns that each stand for a class, if the labels are given in that way."""
    flags = [
        c for c in columns if header.cell(c) and any(columns[c]) and is_flag_column(columns[c])
    ]
    others = [c for c in columns if c not in flags]
    if len(flags) < 2 or any(_is_label_title(header.cell(c)) for c in others):
        return []
    # "label" is a class like "bottle" and "cap", or else a binary label beside flags.
    for pivot in (c for c in flags if _is_label_title(header.cell(c))):
        fit = exclusiveness([columns[c] for c in flags], columns[pivot])
        if fit < _PARTLY_ONE_HOT:
            return []
        if fit < _ONE_HOT:
            raise UserError(
                f'cannot tell whether "{header.cell(pivot)}" in {file} holds the labels, or is one '
                "of several one-hot columns. Delete the other columns, or rename that class."
            )
    if rivals := [c for c in others if _could_be_labels(columns[c], header.cell(c))]:
        raise UserError(
            f"cannot tell whether {header.cell(rivals[0]) or 'an untitled column'} or the one-hot "
            f"columns {some([header.cell(c) for c in flags])} in {file} hold the labels. "
            'Head that column "label", or delete it.'
        )
    return flags


def _label_column(columns: Columns, titles: dict[int, str], wanted: str | None, file: Path) -> int:
    if wanted is None:
        found = _label_candidates(columns, titles)
    elif not (found := [c for c in columns if titles[c].casefold() == wanted.casefold()]):
        raise UserError(f'{file} has no column "{wanted}". Correct data_source.label_column.')
    if len(found) > 1:
        raise UserError(
            f"cannot tell which of {some([titles[index] for index in found])} in "
            f'{file} holds the labels. Head that column, and no other, "label".'
        )
    return found[0]


def _label_candidates(columns: Columns, titles: dict[int, str]) -> list[int]:
    found = [index for index in columns if _is_label_title(titles[index])]
    if not found and len(columns) > 1:
        found = [index for index in columns if _could_be_labels(columns[index], titles[index])]
    if not found:
        return list(columns)
    if exact := [index for index in found if title_key(titles[index]) == "label"]:
        return exact
    groupings = len(set(zip(*(columns[index] for index in found), strict=True)))
    if all(len(set(columns[index])) == groupings for index in found):
        # They agree, as class numbers and class names do. The names serve better.
        return [min(found, key=lambda index: sum(map(str.isdigit, columns[index])))]
    return found


def _could_be_labels(cells: list[str], title: str) -> bool:
    """Neither row numbers, nor a constant, nor notes are labels."""
    return 1 < len(set(cells)) < len(cells) and title_words(title).isdisjoint(NOTE_WORDS)


def _names_image(row: Row) -> bool:
    return any(map(has_image_suffix, row.cells))


def _is_title(title: str) -> bool:
    return _is_path_title(title) or _is_label_title(title)


def _is_path_title(title: str) -> bool:
    return bool(title_key(title) and _PATH_HEADER.fullmatch(title_key(title)))


def _is_label_title(title: str) -> bool:
    return bool(_LABEL_HEADER.fullmatch(title_key(title)))
