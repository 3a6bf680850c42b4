"""Scores in a CSV or a workbook: a row for each image, and a column for each class."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from mmpretrain_ipe.apis.scores.file import ScoreFile
from mmpretrain_ipe.datasets.sources.group_column import GROUP_HEADER
from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix
from mmpretrain_ipe.fileio.numbers import decimal_mark, is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import Table, is_total, read_table, title_key, title_words
from mmpretrain_ipe.preference.class_tables import number_in
from mmpretrain_ipe.utils.class_names import ClassIndex

_TRUE = "(true|gt|groundtruth|actual|correct)"
_LABEL_TITLE = re.compile(
    f"{_TRUE}?(labels?|class|category|target|species|diagnosis|dx)(name|id|idx|index|true)?"
    f"|{_TRUE}|truth|y(true)?"
)
_IMAGE_TITLE = re.compile("(image|img|photo|picture|sample)?(file)?(path|name|id|idx|index)?")
# What people put around a class in the title of its column: prob_wolf, P(wolf), logit3, wolf score.
_SCORE = "p|pr|probs?|proba|probability|logits?|scores?|conf|confidence|pred|output|class"
_AFFIXED = re.compile(
    rf"(?P<before>{_SCORE})(?: ?[(\[](?P<a>.+)[)\]]|[\s_:.]+(?P<b>.+)|(?P<c>\d+))"
    rf"|(?P<d>.+?)[\s_]+\(?(?P<after>{_SCORE})\)?",
    re.IGNORECASE,
)
# Figures that people keep beside the scores.
_OTHER_WORDS = {
    *("confidence", "conf", "score", "probability", "max", "sum", "total", "loss", "entropy"),
    *("margin", "weight", "age", "time", "pred", "predicted", "prediction", "fold", "unnamed"),
}
_SAMPLE_CELLS = 50
# The scores of a class without labelled images spread within this factor of the other classes'.
_SIMILAR_SPREAD = 5
# Rounded probabilities add up to no more than this.
_ROUNDED = 1.03

Titles = dict[int, str]


def read_score_table(path: Path, classes: Sequence[str] | None) -> ScoreFile:
    """Read a table, and tell the columns of scores from labels, names and other figures.

    Args:
        classes: The classes, if they are known. Otherwise the labels show which columns they are.
    """
    table = _read(path)
    columns = {c: cells for c in range(table.width) if any(cells := table.column(c))}
    numeric = [c for c, cells in columns.items() if _holds_numbers(cells)]
    fractions = {c for c in numeric if any(map(_is_fraction, filter(None, columns[c])))}
    titles = {c: table.header.cell(c) for c in columns}
    known = ClassIndex(classes or ())
    # A class may be called "target" or "id", so a column of fractions is never one of these.
    rest = {c: titles[c] for c in columns if c not in fractions}
    label = _label_column(rest, columns, [titles[c] for c in numeric], path)
    named = ClassIndex(classes or sorted(set(() if label is None else columns[label]) - {""}))
    groups = (c for c in rest if GROUP_HEADER.fullmatch(title_key(rest[c])))
    group = next((c for c in groups if rest[c] not in named), None)
    images = [c for c in rest if c not in (label, group) and _names_images(rest[c], columns[c])]
    images = [c for c in images if titles[c] not in known]
    candidates = [c for c in numeric if c not in (label, group, *images)]
    if len(candidates) < 2:
        raise UserError(
            f"{path} has fewer than two columns of scores. Give each class a column, headed with "
            "its name. For one probability p, add a column of 1 - p."
        )
    labels = None if label is None else columns[label]
    wanted = classes or list(dict.fromkeys(filter(None, labels or ())))
    names = _column_names({c: titles[c] for c in candidates}, ClassIndex(wanted))
    scores = _score_columns(table, names, wanted, fractions, path, classes is not None)
    left_out = [titles[c] or f"column {c + 1}" for c in candidates if c not in scores]
    images.sort(key=lambda c: (not has_image_suffix(columns[c][0]), c in numeric))
    return ScoreFile(
        np.stack(list(scores.values()), 1),
        [names[c] for c in scores] if table.header.cells else None,
        None if labels is None else [cell or None for cell in labels],
        None if group is None else columns[group],
        columns[images[0]] if images else None,
        notes=[f"Left out of {path}, as they are not scores: {some(left_out)}."] * bool(left_out),
    )


def _read(path: Path) -> Table:
    table = read_table(path, _is_record, _is_title, str.split)
    # Notes below the table have one cell.
    rows = [r for r in table.rows if r.filled > 1 and not is_total(Row(r.line, r.cells[:1]))]
    if not rows:
        raise UserError(f"{path} has no rows of scores. Give a row for each image.")
    # Classes that are whole numbers, such as the 0,1,2 that pandas writes, look like a record.
    first, others = rows[0], rows[1:_SAMPLE_CELLS]
    if not table.header.cells and not _is_record(first) and others and all(map(_is_record, others)):
        return Table(first, rows[1:])
    return replace(table, rows=rows)


def _is_record(row: Row) -> bool:
    cells = row.cells[:_SAMPLE_CELLS]
    titled = {"label", "path"} & set(map(title_key, row.cells))
    return sum(map(is_number, cells)) > 1 and any(map(_is_fraction, cells)) and not titled


def _is_title(cell: str) -> bool:
    key = title_key(cell)
    return bool(key and (_LABEL_TITLE.fullmatch(key) or _IMAGE_TITLE.fullmatch(key)))


def _is_fraction(cell: str) -> bool:
    return not cell.lstrip("+-").isdigit() and is_number(cell)


def _holds_numbers(cells: list[str]) -> bool:
    sample = list(islice(filter(None, cells), _SAMPLE_CELLS))
    numbers = (is_number(cell) or cell.casefold() in ("nan", "-inf") for cell in sample)
    return 2 * sum(numbers) > len(sample)


def _names_images(title: str, cells: list[str]) -> bool:
    key = title_key(title)
    is_index = bool(key and _IMAGE_TITLE.fullmatch(key)) or key == "unnamed"
    counts_rows = not title and len(cells) > 2 and len(set(cells)) == len(cells)
    return is_index or counts_rows or has_image_suffix(cells[0])


def _label_column(
    titles: Titles, columns: Mapping[int, list[str]], score_titles: list[str], path: Path
) -> int | None:
    """Find the labels by their title or, failing that, as the column that names other columns."""
    found = [c for c in titles if _LABEL_TITLE.fullmatch(title_key(titles[c]))]
    if len(found) > 1:
        # Beside a true label, "label" is the model's own. Beside names, numbers say the same.
        found = [c for c in found if re.search(_TRUE, title_key(titles[c]))] or found
    if len(found) > 1:
        groupings = len(set(zip(*(columns[c] for c in found), strict=True)))
        if all(len(set(columns[c])) == groupings for c in found):
            return min(found, key=lambda c: sum(map(str.isdigit, columns[c])))
    if not found:
        headings = ClassIndex([_without_affix(title)[1] for title in score_titles if title])
        unclaimed = [c for c in titles if title_words(titles[c]).isdisjoint(_OTHER_WORDS)]
        found = [c for c in unclaimed if all(x in headings for x in set(columns[c]) - {""})]
        found = [c for c in found if titles[c] not in score_titles]
        if not any(score_titles):
            found = [c for c in titles if not _names_images("", columns[c])]
    if len(found) > 1:
        raise UserError(
            f"cannot tell which of {some([titles[c] or f'column {c + 1}' for c in found])} in "
            f'{path} holds the true labels. Head that column, and no other, "label".'
        )
    return found[0] if found else None


def _without_affix(title: str) -> tuple[str, str]:
    """Split ``prob_wolf`` into ``prob`` and ``wolf``."""
    if (match := _AFFIXED.fullmatch(title)) is None:
        return "", title
    name = match["a"] or match["b"] or match["c"] or match["d"]
    return (match["before"] or match["after"]).casefold(), name


def _column_names(titles: Titles, wanted: ClassIndex) -> Titles:
    """Take a shared prefix or suffix off the titles, unless the classes have it too."""
    families: dict[str, Titles] = defaultdict(dict)
    for column, title in titles.items():
        affix, name = _without_affix(title)
        if affix:
            families[affix][column] = name
    shared = [names for names in families.values() if len(names) > 1]
    best = max([titles, *shared], key=lambda names: sum(n in wanted for n in names.values()))
    if any(name in wanted for name in best.values()):
        return best
    return next((names for names in shared if 2 * len(names) > len(titles)), titles)


def _score_columns(
    table: Table, names: Titles, wanted: Sequence[str], fractions: set[int], path: Path, fixed: bool
) -> dict[int, np.ndarray]:
    """Read the columns that ``wanted`` names, and those that must be further classes.

    Args:
        fixed: Whether ``wanted`` lists all classes, and not only the labels that occur.
    """
    index = ClassIndex(wanted)
    sure = [c for c in names if names[c] in index]
    rest = [c for c in names if c not in sure and not _is_other_figure(names[c])]
    if not sure:
        sure = [c for c in rest if c in fractions or not fractions or _is_zero(table.column(c))]
        rest = []
    if not sure:
        raise UserError(f"{path} has no columns of scores. Head each with the name of its class.")
    scores = {c: _numbers(table, c, path) for c in sure}
    stacked = np.stack(list(scores.values()), 1)
    stacked[np.isinf(stacked)] = np.nan
    sums = np.nansum(stacked, 1)
    whole = next((w for w in (1, 100) if sums.max() <= w * _ROUNDED), None)
    are_shares, spread = whole and np.nanmin(stacked) >= 0, np.median(np.nanstd(stacked, 0))
    for column in rest:
        if column not in fractions and fractions and not _is_zero(table.column(column)):
            continue
        values = _numbers(table, column, path, strict=False)
        if whole and are_shares:
            if values.min() >= 0 and (sums + values).max() <= whole * _ROUNDED:
                scores[column] = values
        elif spread / _SIMILAR_SPREAD <= values.std() <= spread * _SIMILAR_SPREAD and (
            np.nanmin(stacked) <= values.mean() <= np.nanmax(stacked)
        ):
            scores[column] = values
        elif not fixed:
            raise UserError(
                f"cannot tell whether the column {names[column] or column + 1} of {path} is a "
                "class: no image has that label. Delete it, or list the classes with --classes."
            )
    return dict(sorted(scores.items()))


def _is_other_figure(title: str) -> bool:
    return not title_words(title).isdisjoint(_OTHER_WORDS)


def _is_zero(cells: list[str]) -> bool:
    return set(cells) == {"0"}


def _numbers(table: Table, column: int, path: Path, strict: bool = True) -> np.ndarray:
    """Read a column. Unless ``strict``, it may be no class, and cells that it lacks are NaN."""
    cells = table.column(column)
    # Nearly every table has plain numbers, which NumPy reads fifty times as fast.
    with suppress(ValueError):
        if ((values := np.array(cells, np.float32)) < np.inf).all():
            return values
    mark, title = decimal_mark(cells), table.header.cell(column) or f"column {column + 1}"
    numbers = []
    for row, cell in zip(table.rows, cells, strict=True):
        if cell.casefold() == "-inf" or not (strict or is_number(cell)):
            numbers.append(-np.inf if strict else np.nan)
        else:
            numbers.append(number_in(cell, f"{path}, line {row.line}, {title}", mark))
    return np.array(numbers, np.float32)
