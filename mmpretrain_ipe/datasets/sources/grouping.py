"""Giving each image its group, and keeping the groups of a user's own splits apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmpretrain_ipe.datasets.sources.audit import Audit
from mmpretrain_ipe.datasets.sources.near_duplicates import near_duplicate_groups
from mmpretrain_ipe.datasets.sources.splits import Split
from mmpretrain_ipe.errors import UserError


def with_groups(
    splits: Sequence[Split], audit: Audit, named: Mapping[str, int], near_duplicates: bool
) -> list[Split]:
    """Set the ``groups`` of audited splits.

    An image has the key of the group that a table names, or else its fingerprint. Near-duplicates
    share the fingerprint of the one whose name comes first, since later photos and copies mostly
    get longer or later names. So no key depends on a label, or on unrelated images.

    Args:
        named: The keys of a table's groups, by path.
    """
    keys = audit.fingerprints(*splits)
    paths = [p for s in splits if not isinstance(s.images, np.ndarray) for p in s.images]
    for index, path in enumerate(paths):
        keys[index] = named.get(path, keys[index])
    if near_duplicates:
        names = {i: Path(path).name for i, path in enumerate(paths) if path not in named}
        loose = np.array(sorted(names, key=lambda i: (len(names[i]), names[i], keys[i])), dtype=int)
        found = near_duplicate_groups(audit.sketches([paths[index] for index in loose]))
        _, first, number = np.unique(found, return_index=True, return_inverse=True)
        keys[loose] = keys[loose[first[number]]]
    parts = np.split(keys, np.cumsum([len(split) for split in splits])[:-1])
    return [replace(split, groups=part) for split, part in zip(splits, parts, strict=True)]


def outside_groups_of(
    earlier: Iterable[str], split: Split, named: Mapping[str, int], what: str, audit: Audit
) -> Split:
    """Leave out the images whose named group also has one of the ``earlier`` images."""
    if not named:
        return split
    taken = {named[path] for path in earlier if path in named}
    shared = np.array([named.get(path) in taken for path in split.images], dtype=bool)
    if what == "test" and len(split) and shared.all():
        raise UserError(
            f"all {len(split):,} test images are of groups that training has too, such as "
            f"{split.images[0]}, so they would flatter the model. Delete the split column to have "
            "whole groups held out, or set data_source.group_column=False."
        )
    return audit.without(split, shared, f"{what} image(s) of a group that an earlier split has")


def note_near_duplicates(
    parts: Mapping[str, Split], named: Mapping[str, int], notes: list[str]
) -> int:
    """Say how many there are, and return the number of test images with one in another split."""
    members: dict[int, list[tuple[str, str]]] = {}
    for part, split in parts.items():
        for path, key in zip(split.images, split.group_keys().tolist(), strict=True):
            if isinstance(path, str) and path not in named:
                members.setdefault(key, []).append((part, path))
    groups = [group for group in members.values() if len(group) > 1]
    if groups:
        notes.append(
            f"Found {sum(map(len, groups)):,} near-duplicates in {len(groups):,} group(s), such as "
            f"{groups[0][0][1]} and {groups[0][1][1]}. Each group is held out as one."
        )
    twins = []
    for part, title in (("val", "validation"), ("test", "test")):
        twins = [(p, g[0][1]) for g in groups if g[0][0] != part for own, p in g if own == part]
        if twins:
            notes.append(
                f"{len(twins):,} of your {len(parts[part]):,} {title} images have a near-duplicate "
                f"in an earlier split, such as {twins[0][0]} in {twins[0][1]}."
            )
    return len(twins)
