"""Listing the images that a CSV of paths and labels names."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from unicodedata import normalize

from mmpretrain_ipe.datasets.sources.columns import LabelTable, find_columns
from mmpretrain_ipe.datasets.sources.listing import (
    SPLIT_WORDS,
    Listing,
    class_name,
    index_samples,
    some,
)
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix, is_folder, visible_entries
from mmpretrain_ipe.fileio.outputs import hand_over
from mmpretrain_ipe.fileio.tables import Row, read_rows

# How R, pandas, spreadsheets and databases write a missing value.
_NO_LABEL = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"})


def list_csv(file: Path, label_column: str | None = None) -> Listing:
    """List the images of a table by class and split."""
    hand_over(file)  # Once predictions serve as labels, predict must not replace them.
    table = find_columns(read_rows(file), file, label_column)
    notes = [f"The labels are those in {table.label_title} of {file}."]
    suffixed = any(has_image_suffix(row.cell(table.path)) for row in table.rows)
    rows, skipped = [], []
    for row in table.rows:
        path = row.cell(table.path)
        if row.cell(table.label) not in _NO_LABEL and (
            has_image_suffix(path) if suffixed else path
        ):
            rows.append(row)
        else:
            skipped.append(row.line)
    if not rows:
        raise UserError(f"no row of {file} has both a path and a label. Fill them in.")
    if skipped:
        notes.append(f"Left out rows without an image or a label: line {some(skipped)} of {file}.")

    paths = _locate([row.cell(table.path).replace("\\", "/") for row in rows], file)
    samples = defaultdict(list)
    for row, name, path in zip(rows, _class_names(rows, table.label, file), paths, strict=True):
        samples[_part(row, table, file)].append((name, path))
    origins = dict.fromkeys(samples, f'the label "{{}}" in {file}')
    declared = frozenset(name for name, _ in samples["train"])
    return Listing(*index_samples(samples), notes, origins, "Spell the two alike.", declared)


def _part(row: Row, table: LabelTable, file: Path) -> str:
    word = "train" if table.split is None else row.cell(table.split)
    if word.lower() not in SPLIT_WORDS:
        raise UserError(
            f'{file}, line {row.line}: the split is "{word}". Write train, val or test.'
        )
    return SPLIT_WORDS[word.lower()]


def _class_names(rows: list[Row], column: int, file: Path) -> list[str]:
    names = [class_name(row.cell(column)) for row in rows]
    if all(re.fullmatch(r"-?\d+([.,]0+)?", name) for name in names):
        # pandas may write 3 as 3.0, and an East Asian keyboard as ３.
        return [re.sub(r"[.,]0+$", "", normalize("NFKC", name)) for name in names]
    spellings: dict[str, str] = {}
    for row, name in zip(rows, names, strict=True):
        if "\n" in name:
            raise UserError(f"{file}, line {row.line}: the label spans lines. Check its quotes.")
        # Short names such as "a" and "A" can well be two classes.
        first = spellings.setdefault(" ".join(name.casefold().split()), name)
        if first != name and len(name) > 2:
            raise UserError(
                f'{file}, line {row.line}: the label "{name}" differs from "{first}" only in '
                "letter case or spaces. Spell the two alike."
            )
    return names


def _locate(names: Sequence[str], file: Path) -> list[str]:
    """Find the files: from the table's folder, else from the current one, else by name alone.

    The whole table takes one way, so that a missing file is never replaced by a namesake.
    """
    for base in (file.parent, Path()):
        paths = [_in_any_case(str(base / name)) for name in names]
        if any(map(os.path.isfile, paths)):
            return paths
    nearby = _images_by_name(file.parent)
    if not any(name.casefold() in nearby for name in names):
        raise UserError(
            f"none of the images in {file} exists, such as {file.parent / names[0]}. Write the "
            "paths from that file's folder, or in full."
        )
    for name in names:
        if len(matches := nearby.get(name.casefold(), [])) > 1:
            raise UserError(f"{name} in {file} could be {some(matches)}. Write the paths in full.")
    return [nearby.get(name.casefold(), [str(file.parent / name)])[0] for name in names]


def _in_any_case(path: str) -> str:
    """Forgive ``.jpg`` for ``.JPG``, as the systems do on which most tables are made."""
    stem, _, suffix = path.rpartition(".")
    spellings = (path, f"{stem}.{suffix.upper()}", f"{stem}.{suffix.lower()}")
    return next(filter(os.path.isfile, spellings), path)


def _images_by_name(folder: Path) -> dict[str, list[str]]:
    """Index the images in a folder and one level below it, with and without their suffix."""
    entries = visible_entries(folder)
    for entry in list(entries):
        if is_folder(entry) and os.access(entry, os.R_OK):
            entries += visible_entries(entry.path)
    index = defaultdict(list)
    for entry in entries:
        if has_image_suffix(entry.name):
            path = Path(entry.path)
            for name in {entry.name, path.relative_to(folder).as_posix()}:
                index[name.casefold()].append(str(path))
                index[name.casefold().rpartition(".")[0]].append(str(path))
    return index
