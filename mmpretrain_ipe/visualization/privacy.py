"""Keeping a computer's folders, which name its users and projects, out of a page to be mailed."""

import os
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from mmpretrain_ipe.fileio.images import SUFFIXES
from mmpretrain_ipe.visualization.findings import Findings

_PATH_START = re.compile(r"""(?<![^\s"'(\[])(?:[A-Za-z]:|~|\.\.)?[/\\](?=\S)""")
_PLAIN_FOLDERS = re.compile(r"(?:[^\s/\\]*[/\\])*")
_IMAGE_NAME = re.compile(rf"[^/\\]*?(?:{'|'.join(map(re.escape, SUFFIXES))})\b", re.IGNORECASE)


def without_machine_paths(findings: Findings) -> Findings:
    """Shorten every path in the texts that a page shows."""
    request = findings.request
    if request and os.path.isfile(os.path.expanduser(request)):  # noqa: PTH111, PTH113
        request = Path(request).name
    return replace(
        findings,
        title=findings.title.removeprefix(f"{Path.home().name}/"),
        notes=[shorten_paths(note) for note in findings.notes],
        reading=[shorten_paths(line) for line in findings.reading],
        request=request,
        read_with={option: Path(file).name for option, file in findings.read_with.items()},
    )


def short_name(path: str) -> str:
    """An image's folder, which is often its class, and its name."""
    *_, folder, name = "", "", *PureWindowsPath(path).parts
    return name if folder in ("", "\\", Path.home().name) else f"{folder}/{name}"


def shorten_paths(text: str) -> str:
    """Cut each path to its last part. An image keeps its folder too, which is often its class."""
    if not (found := _PATH_START.search(text)):
        return text
    before, path = text[: found.start()], text[found.start() :]
    end = _end_of_folders(path)
    folder, rest = PureWindowsPath(path[:end]).name, path[end:]
    keep = _IMAGE_NAME.match(rest) and folder not in ("", Path.home().name)
    return before + (f"{folder}/" if keep else "") + shorten_paths(rest)


def _end_of_folders(path: str) -> int:
    """Only the disk can tell whether a space is part of a folder's name or ends the path."""
    ends = [separator.end() for separator in re.finditer(r"[/\\]", path)]
    existing = [end for end in ends if os.path.isdir(path[:end])]  # noqa: PTH112
    rest = _PLAIN_FOLDERS.match(path, max(existing, default=0))
    return rest.end() if rest else 0
