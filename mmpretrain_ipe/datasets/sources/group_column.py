"""The column of a table that says which images show the same patient, object, scene or place."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmpretrain_ipe.datasets.sources.missing_labels import MARKERS
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import content_digest
from mmpretrain_ipe.fileio.text import Log

# Headers are compared in lower case, with letters only.
_NUMBER = "(u?id|uuid|no|nr|num|number|name|code|key)"
GROUP_HEADER = re.compile(
    "(group|patient|subject|participant|person|individual|case|study|lesion|specimen|slide|sequence"
    "|seq|burst|video|clip|scene|session|event|site|location|camera|station|deployment|lot|batch)"
    f"{_NUMBER}?|(animal|object|part|plant|series|exam|serial){_NUMBER}"
)
# With fewer groups, a test share is one group or none, and an interval says little.
_ENOUGH_GROUPS = 10
_UNKNOWN = {"", "none", "unknown", "-", "?", *map(str.casefold, MARKERS)}


def find_groups(
    columns: Mapping[str, Sequence[str]],
    labels: Sequence[str],
    parts: Sequence[str],
    named: bool,
    file: Path,
    log: Log,
) -> list[int | None]:
    """Choose among the columns that may hold groups, and give each row's key, if it has one.

    Args:
        columns: The cells under each header. Like ``labels`` and ``parts``, one for each row.
        named: Whether the user has asked for the column.
    """
    usable = {}
    for title, cells in columns.items():
        keys = [_key(cell) for cell in cells]
        if _follows_classes(keys, labels):
            cause = "most classes lie in a single one of them"
            if named:
                raise UserError(
                    f"the groups in {title} of {file} leave nothing to hold out: {cause}. Correct "
                    "data_source.group_column."
                )
            log(f"The values of {title} are not taken for groups: {cause}.")
        elif not named and _count(keys) < _ENOUGH_GROUPS and _crosses_splits(keys, parts):
            log(f"The values of {title} are not taken for groups: the table's own splits mix them.")
        elif any(keys):
            usable[title] = keys
    if not usable:
        return [None] * len(labels)
    # Lesions lie within patients and sequences within sites, so the coarsest keeps all together.
    counts = {title: _count(keys) for title, keys in usable.items()}
    enough = [title for title in usable if counts[title] >= _ENOUGH_GROUPS]
    title = min(enough, key=counts.__getitem__) if enough else max(counts, key=counts.__getitem__)
    log(f"The groups are those in {title} of {file}: {len(set(usable[title]) - {None}):,}.")
    return usable[title]


def _key(cell: str) -> int | None:
    """The same for ``P7`` and ``p7``, and for ``007``, ``7`` and ``7.0``."""
    name = re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", cell.strip().casefold())
    return None if name in _UNKNOWN else content_digest(name.encode(errors="backslashreplace"))


def _count(keys: Sequence[int | None]) -> int:
    """The number of groups, with one for each row that has none."""
    return len(set(keys) - {None}) + keys.count(None)


def _follows_classes(keys: Sequence[int | None], labels: Sequence[str]) -> bool:
    """Whether the column sorts classes, as "fruit" and "vegetable" do."""
    by_class = defaultdict(list)
    for key, label in zip(keys, labels, strict=True):
        by_class[label].append(key)
    return sum(len(own) for own in by_class.values() if _count(own) == 1) > 0.9 * len(keys)


def _crosses_splits(keys: Sequence[int | None], parts: Sequence[str]) -> bool:
    spans = Counter(key for key, _ in set(zip(keys, parts, strict=True)) if key is not None)
    return sum(count > 1 for count in spans.values()) > len(spans) / 2
