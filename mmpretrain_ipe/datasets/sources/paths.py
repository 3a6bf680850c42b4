"""Finding the files that a table or a list names, when it was made on another system."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from unicodedata import normalize

from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix, is_folder, visible_entries


class PathSpeller:
    """Respells paths as the disk has them.

    Windows and macOS overlook letter case, and macOS stores an accent apart from its letter. A
    table made there names files that Linux does not find.
    """

    def __init__(self) -> None:
        self._entries = cache(_entries_by_key)

    def on_disk(self, path: Path) -> Path:
        """Give the one existing path that differs only in those ways, or else ``path`` itself."""
        if os.path.exists(path) or path == path.parent:  # noqa: PTH110 (never raises)
            return path
        folder = self.on_disk(path.parent)
        names = self._entries(folder).get(_key(path.name), [])
        same_case = [
            name for name in names if normalize("NFC", name) == normalize("NFC", path.name)
        ]
        found = [path.name] if path.name in names else same_case or names
        return folder / found[0] if len(found) == 1 else path


def locate(names: Sequence[str], file: Path) -> list[str]:
    """Find the images that ``file`` names.

    They are sought from its folder, from the current one, by name alone, and last as MMPretrain
    lays them out. The whole table takes one way, so that a missing file is never replaced by a
    namesake.
    """
    above = file.absolute().parent.parent
    paths = (
        _from_first([file.parent, Path()], names)
        or _by_name(names, file)
        # MMPretrain's meta/train.txt lists the images in train/.
        or _from_first([file.with_suffix(""), above / file.stem, above], names)
    )
    if not paths:
        raise UserError(
            f"none of the images in {file} exists, such as {file.parent / names[0]}. Write the "
            "paths from that file's folder, or in full."
        )
    return paths


def _from_first(folders: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Join the names to the first of the folders from which any of them exists."""
    speller = PathSpeller()
    for folder in folders:
        paths = [str(speller.on_disk(folder / name)) for name in names]
        if any(map(os.path.isfile, paths)):
            return paths
    return []


def _by_name(names: Sequence[str], file: Path) -> list[str]:
    nearby = _images_by_name(file.parent)
    if not any(_key(name) in nearby for name in names):
        return []
    for name in names:
        if len(matches := nearby.get(_key(name), [])) > 1:
            raise UserError(f"{name} in {file} could be {some(matches)}. Write the paths in full.")
    return [nearby.get(_key(name), [str(file.parent / name)])[0] for name in names]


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
                index[_key(name)].append(str(path))
                index[_key(name).rpartition(".")[0]].append(str(path))
    return index


def _entries_by_key(folder: Path) -> dict[str, list[str]]:
    try:
        entries = list(folder.iterdir())
    except OSError:
        return {}
    index = defaultdict(list)
    for entry in entries:
        index[_key(entry.name)].append(entry.name)
    return index


def _key(name: str) -> str:
    return normalize("NFC", name.casefold())
