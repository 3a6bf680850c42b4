"""Lists with a space between path and label, as MMPretrain's annotation files are."""

import re
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix
from mmpretrain_ipe.fileio.numbers import is_number
from mmpretrain_ipe.fileio.rows import Row

_WORD = re.compile(r'"[^"]*"|\S+')


def split_after_path(line: str) -> list[str]:
    """Cut a line into the path, which may hold spaces, and each word or quoted text after it."""
    words = list(_WORD.finditer(line))
    cells = [word[0].strip('"') for word in words]
    last = next((i for i, cell in enumerate(cells) if has_image_suffix(cell)), 0)
    return [line[: words[last].end()].strip().strip('"'), *cells[last + 1 :]] if words else []


def join_label_words(rows: list[Row], file: Path) -> list[Row]:
    """Read ``a.jpg red fox`` as one label, where the other rows show that it is not two columns."""
    single = {row.cells[1] for row in rows if len(row.cells) == 2}
    for row in rows:
        words = row.cells[1:]
        if len(words) < 2 or not has_image_suffix(row.cells[0]):
            continue
        if not single or words[0] in single or any(map(is_number, words)):
            raise UserError(
                f'{file}, line {row.line}: "{" ".join(words)}" follows the path, so the column of '
                "the label is unclear. Separate the columns by commas, under a header path,label."
            )
    return [Row(row.line, [row.cells[0], " ".join(row.cells[1:])]) for row in rows]
