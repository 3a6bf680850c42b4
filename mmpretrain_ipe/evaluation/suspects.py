"""Training images whose label is likely wrong, and the file that lists them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix
from mmpretrain_ipe.fileio.numbers import parse_number
from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.fileio.rows import as_text
from mmpretrain_ipe.fileio.tables import read_table

SUSPECTS_FILE = "suspects.csv"


class Suspect(NamedTuple):
    """One row of ``suspects.csv``. The probabilities are those of a model that never saw it."""

    path: str
    label: str
    likelier: str
    label_probability: float
    likelier_probability: float


def find_suspects(
    probabilities: Iterable[Tensor], labels: Tensor, paths: Sequence[str], classes: Sequence[str]
) -> list[Suspect]:
    """List the images that another class explains better, the least likely label first.

    Args:
        probabilities: Out-of-fold probabilities ``(n, C)`` for one chunk of images after another.
        labels: Shape ``(N,)``.
    """
    parts, done = [], 0
    for chunk in probabilities:
        own = chunk.gather(1, labels[done : done + len(chunk), None])[:, 0]
        parts.append((own, *chunk.max(1)))
        done += len(chunk)
    own, best, likelier = map(torch.cat, zip(*parts, strict=True))
    order = own.argsort(stable=True)
    rows = order[best[order] > own[order]]
    columns = (rows, labels[rows], likelier[rows], own[rows], best[rows])
    return [
        Suspect(paths[row], classes[label], classes[other], *chances)
        for row, label, other, *chances in zip(*(c.tolist() for c in columns), strict=True)
    ]


def write_suspects(suspects: Sequence[Suspect], path: Path) -> None:
    """Write them as a CSV that spreadsheets read as text."""
    rows = [[*map(as_text, row[:3]), *(f"{chance:.6f}" for chance in row[3:])] for row in suspects]
    # Excel needs the byte order mark for other letters, but it trips up scripts.
    encoding = "utf-8" if all(cell.isascii() for row in rows for cell in row) else "utf-8-sig"
    with (
        writing(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows([Suspect._fields, *rows])


def read_suspects(path: Path, classes: Sequence[str]) -> list[Suspect]:
    """Read that file, which a user may have worked through in a spreadsheet."""
    table = read_table(
        path, lambda row: any(map(has_image_suffix, row.cells)), Suspect._fields.__contains__
    )
    if missing := [title for title in Suspect._fields if title not in table.header.cells]:
        raise UserError(f"{path} has no column {missing[0]}.")
    columns = [table.header.cells.index(title) for title in Suspect._fields]
    known, suspects = set(classes), []
    for row in table.rows:
        image, label, likelier, *cells = map(row.cell, columns)
        own, best = map(parse_number, cells)
        if own is None or best is None or not {label, likelier} <= known:
            raise UserError(f"{path}, line {row.line}, is not as this model's training wrote it.")
        suspects.append(Suspect(image, label, likelier, own, best))
    return suspects
