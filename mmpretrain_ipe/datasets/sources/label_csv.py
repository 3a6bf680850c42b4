"""Listing the images that a CSV of paths and labels names."""

from collections import defaultdict
from pathlib import Path

from mmpretrain_ipe.datasets.sources.columns import LabelTable, read_label_table
from mmpretrain_ipe.datasets.sources.group_column import find_groups
from mmpretrain_ipe.datasets.sources.listing import SPLIT_WORDS, Listing, index_samples, some
from mmpretrain_ipe.datasets.sources.missing_labels import missing_markers
from mmpretrain_ipe.datasets.sources.paths import locate
from mmpretrain_ipe.datasets.sources.spellings import class_names
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix
from mmpretrain_ipe.fileio.outputs import hand_over
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.utils.class_names import name_key


def list_csv(
    file: Path, label_column: str | None = None, group_column: str | bool | None = None
) -> Listing:
    """List the images of a table by class, split and group."""
    hand_over(file)  # Once predictions serve as labels, predict must not replace them.
    notes: list[str] = []
    table = read_label_table(file, label_column, group_column, notes.append)
    notes.append(f"The labels are those in {table.label_title} of {file}.")
    listed = [row.cell(table.path).replace("\\", "/") for row in table.rows]
    suffixed = any(map(has_image_suffix, listed))
    no_label = missing_markers(table.labels, listed, file)
    usable, skipped = [], []
    for row, label, path in zip(table.rows, table.labels, listed, strict=True):
        if label not in no_label and (has_image_suffix(path) if suffixed else path):
            usable.append((row, label, path))
        else:
            skipped.append(row.line)
    if not usable:
        raise UserError(f"no row of {file} has both a path and a label. Fill them in.")
    if skipped:
        notes.append(f"Left out rows without an image or a label: line {some(skipped)} of {file}.")
    if markers := sorted(no_label.intersection(table.labels) - {""}):
        notes.append(f"In {file}, {some(markers)} is taken to mean no label.")

    rows, labels, paths = map(list, zip(*usable, strict=True))
    names = class_names(labels, [row.line for row in rows], file, notes.append)
    paths, parts = list(locate(paths, file)), [_part(row, table, file) for row in rows]
    cells = {title: [row.cell(c) for row in rows] for title, c in table.groups.items()}
    keys = find_groups(cells, names, parts, bool(group_column), file, notes.append)
    groups = {path: key for path, key in zip(paths, keys, strict=True) if key is not None}
    samples = defaultdict(list)
    for part, name, path in zip(parts, names, paths, strict=True):
        samples[part].append((name, path))
    origins = dict.fromkeys(samples, f'the label "{{}}" in {file}')
    declared = frozenset(name for name, _ in samples["train"])
    return Listing(
        *index_samples(samples), notes, origins, "Spell the two alike.", declared, groups
    )


def _part(row: Row, table: LabelTable, file: Path) -> str:
    word = "train" if table.split is None else row.cell(table.split)
    if name_key(word) not in SPLIT_WORDS:
        raise UserError(
            f'{file}, line {row.line}: the split is "{word}". Write train, val or test.'
        )
    return SPLIT_WORDS[name_key(word)]
