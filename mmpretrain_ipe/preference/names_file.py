"""A table that gives classes other names, and so forms groups: ``mel,melanoma,cancer``."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

from rapidfuzz import fuzz

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import NOTE_WORDS, Table, read_table, title_words
from mmpretrain_ipe.preference.class_tables import (
    CLASS_WORDS,
    classes_in,
    count_classes,
    is_remark,
    titled,
)
from mmpretrain_ipe.utils.class_names import ClassIndex, name_key

#: Other names for classes: a mapping from class to names, or the path of a table.
Names = str | Path | Mapping[str, Sequence[str]]
_LIST_WORDS = {"names", "aliases", "synonyms", "groups"}
_TITLE_WORDS = {
    *CLASS_WORDS,
    *_LIST_WORDS,
    *("name", "alias", "synonym", "group", "code", "id", "dx", "folder", "description", "meaning"),
}
_NO_NAME = {"", "-", "–", "—", "?", "n/a", "#n/a", "nan", "null"}
# "melx" is this much like "mel", on a scale to 100, and no title is likely to be.
_TYPO_SIMILARITY = 70


def other_names(names: Names | None, classes: Sequence[str]) -> dict[str, list[str]]:
    """Give every class, in the order given, its other names from a mapping or a table."""
    if isinstance(names, str | Path):
        return read_names(Path(names).expanduser(), classes)
    index = ClassIndex(list(classes))
    found = index.other_names.copy()
    for given, others in ClassIndex(names or {}).other_names.items():
        if (name := index.find(str(given))) is None:
            raise UserError(f"the model has no class {given}. Closest: {index.closest(given)[0]}.")
        found[name] = others
    return found


def read_names(path: str | Path, classes: Sequence[str]) -> dict[str, list[str]]:
    """Read rows of a class and then its other names. The header is optional.

    Returns:
        Every class, in the order given, with its other names. A class without a row has none.

    Raises:
        UserError: If a row is about no class, or the table gives no names.
    """
    index = ClassIndex(list(classes))
    table = read_table(path, lambda row: _is_record(row, index), _is_title, _split_line)
    known = count_classes(table, index)
    if not any(known):
        raise UserError(
            f"{path} names none of the classes, such as {', '.join(index.classes[:3])}. "
            "Start each row with a class, and put its other names after it."
        )
    columns = [c for c, found in enumerate(known) if found]
    class_column = max(titled(table, columns, CLASS_WORDS) or columns, key=known.__getitem__)
    if _header_is_mistyped_row(table, class_column, index):
        table = Table(Row(0, []), [table.header, *table.rows])
    table = Table(table.header, [r for r in table.rows if not is_remark(r, class_column, index)])

    name_columns = [c for c in range(table.width) if c != class_column and _holds_names(table, c)]
    # A comma can be part of a name, as in "carcinoma, basal cell", unless the title says "names".
    lists = titled(table, name_columns, _LIST_WORDS)
    names: dict[str, list[str]] = {name: [] for name in index.classes}
    for row in table.rows:
        (name,) = classes_in(row, class_column, index, path)
        given = (other for c in name_columns for other in _split_cell(row.cell(c), c in lists))
        names[name] = [other for other in dict.fromkeys([*names[name], *given]) if other != name]
    if not any(names.values()):
        raise UserError(f"{path} gives no other names. Write rows such as: mel,melanoma,cancer")
    return names


def _is_record(row: Row, index: ClassIndex) -> bool:
    is_header = all(title_words(cell) <= _TITLE_WORDS and _is_title(cell) for cell in row.cells)
    return not is_header and any(cell in index for cell in row.cells)


def _is_title(cell: str) -> bool:
    return not title_words(cell).isdisjoint(_TITLE_WORDS)


def _split_line(line: str) -> list[str]:
    """Cut ``mel: melanoma, cancer``, or the same with ``=``."""
    name, *rest = re.split("[:=]", line, maxsplit=1)
    return [name, *(other for names in rest for other in re.split("[,;]", names))]


def _header_is_mistyped_row(table: Table, class_column: int, index: ClassIndex) -> bool:
    """Whether the first row, which names no class, misspells one that the other rows lack."""
    title = name_key(table.header.cell(class_column))
    if not title or title in _TITLE_WORDS:
        return False
    listed = {index.find(cell) for cell in table.column(class_column) if cell in index}
    unlisted = [name for name in index.classes if name not in listed]
    if any(map(_is_title, table.header.cells)):
        return any(fuzz.ratio(title, name_key(name)) >= _TYPO_SIMILARITY for name in unlisted)
    return bool(unlisted)


def _holds_names(table: Table, column: int) -> bool:
    """Whether a column is neither one of notes nor one of numbers, such as counts or an index."""
    numbers = all(is_number(cell) for cell in table.column(column) if cell)
    if numbers and table.header.cells and not titled(table, [column], _TITLE_WORDS - {"id"}):
        return False
    return not titled(table, [column], NOTE_WORDS)


def _split_cell(cell: str, at_commas: bool) -> Iterator[str]:
    text = " ".join(normalize("NFC", cell).replace("\n", ";").split())
    parts = map(str.strip, re.split("[;|,]" if at_commas else "[;|]", text))
    return (part for part in parts if part.casefold() not in _NO_NAME)
