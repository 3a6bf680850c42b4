"""Telling which columns of a table hold the paths, the labels and the splits."""

import re
from dataclasses import dataclass
from pathlib import Path

from mmpretrain_ipe.datasets.sources.listing import SPLIT_WORDS, some
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix
from mmpretrain_ipe.fileio.tables import Row

# Headers are compared in lower case, with letters only.
_PATH_HEADER = re.compile("(image|img|photo|picture)?(file)?(path|name|id)?")
_LABEL_HEADER = re.compile("(gt)?(labels?|class|category|target|species|diagnosis|dx)(name|id)?")


@dataclass(frozen=True)
class LabelTable:
    """The rows below a table's header, and the place of each column that matters."""

    rows: list[Row]
    path: int
    label: int
    split: int | None
    label_title: str


def find_columns(rows: list[Row], file: Path, label_column: str | None) -> LabelTable:
    """Find the columns by their headers or, failing that, by what they hold."""
    header, body = _find_header(rows, file)
    width = max(len(row.cells) for row in (header, *body))
    columns = {index: [row.cell(index) for row in body] for index in range(min(width, 1000))}
    # An empty label column stays, or another one would be taken for it.
    columns = {
        i: cells for i, cells in columns.items() if any(cells) or _is_label_title(header.cell(i))
    }
    titles = {index: header.cell(index) or f"column {index + 1}" for index in columns}

    path = _path_column(columns, titles, file)
    del columns[path]
    split = _split_column(columns, titles)
    if split is not None:
        del columns[split]
    candidates = _label_columns(columns, titles, label_column)
    if not columns:
        raise UserError(f"{file} has no labels. Give each row a path, a comma and a label.")
    if label_column and not candidates:
        raise UserError(f'{file} has no column "{label_column}". Correct data_source.label_column.')
    if len(candidates) != 1:
        raise UserError(
            f"cannot tell which of {some([titles[index] for index in candidates])} in "
            f'{file} holds the labels. Head that column, and no other, "label".'
        )
    return LabelTable(body, path, candidates[0], split, titles[candidates[0]])


def _find_header(rows: list[Row], file: Path) -> tuple[Row, list[Row]]:
    """Part the header, which may be missing or lie below a title, from the body."""
    wide = [index for index, row in enumerate(rows) if len(row.cells) > 1]
    first = next((index for index in wide if _names_image(rows[index])), None)
    if first is not None:
        above = [rows[index] for index in wide if index < first]
        header = max(reversed(above), key=_known_titles, default=Row(0, []))
        unlabelled = [row for row in rows[:first] if _names_image(row)]
        return header, unlabelled + rows[first:]
    for index in wide:  # The images may be named without their suffix.
        if any(map(_is_path_title, rows[index].cells)) and rows[index + 1 :]:
            return rows[index], rows[index + 1 :]
    raise UserError(f"{file} lists no labelled images. Give each row a path, a comma and a label.")


def _path_column(columns: dict[int, list[str]], titles: dict[int, str], file: Path) -> int:
    files = {index: sum(map(has_image_suffix, cells)) for index, cells in columns.items()}
    found = [index for index in columns if files[index] >= max(files.values()) / 2]
    for title in ("path", "imagepath", "filepath"):
        if exact := [index for index in found if _key(titles[index]) == title]:
            return exact[0]
    if len(found) > 1:
        found = [index for index in found if _is_path_title(titles[index])] or found
        found = [index for index in found if _key(titles[index]) not in ("id", "name")] or found
    if len(found) > 1:
        raise UserError(
            f"cannot tell which of {some([titles[index] for index in found])} in {file} holds the "
            'images. Head that column "path".'
        )
    return found[0]


def _split_column(columns: dict[int, list[str]], titles: dict[int, str]) -> int | None:
    for index in columns:
        if _key(titles[index]) == "split":
            return index
    for index, cells in columns.items():
        words = [cell.lower() in SPLIT_WORDS for cell in cells if cell]
        if len(columns) > 1 and sum(words) > len(words) / 2 and not _is_label_title(titles[index]):
            return index
    return None


def _label_columns(
    columns: dict[int, list[str]], titles: dict[int, str], wanted: str | None
) -> list[int]:
    """Narrow the columns down to those that may hold the labels."""
    if wanted is not None:
        return [index for index in columns if titles[index].casefold() == wanted.casefold()]
    found = [index for index in columns if _is_label_title(titles[index])]
    if not found and len(columns) > 1:  # Neither row numbers nor a constant are labels.
        found = [index for index, cells in columns.items() if 1 < len(set(cells)) < len(cells)]
    if not found:
        return list(columns)
    if exact := [index for index in found if _key(titles[index]) == "label"]:
        return exact
    groupings = len(set(zip(*(columns[index] for index in found), strict=True)))
    if all(len(set(columns[index])) == groupings for index in found):
        # They agree, as class numbers and class names do. The names serve better.
        return [min(found, key=lambda index: sum(map(str.isdigit, columns[index])))]
    return found


def _names_image(row: Row) -> bool:
    return any(map(has_image_suffix, row.cells))


def _known_titles(row: Row) -> int:
    return sum(_is_path_title(cell) or _is_label_title(cell) for cell in row.cells)


def _is_path_title(title: str) -> bool:
    return bool(_key(title) and _PATH_HEADER.fullmatch(_key(title)))


def _is_label_title(title: str) -> bool:
    return bool(_LABEL_HEADER.fullmatch(_key(title)))


def _key(title: str) -> str:
    return re.sub(r"[\W\d_]", "", title.lower())
