"""Telling whether a run's settings, custom code and data are still those of an earlier run."""

import ast
import hashlib
import json
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmpretrain_ipe.fileio.files import file_digest
from mmpretrain_ipe.fileio.images import image_paths

#: Entries of a config that have no bearing on its results.
INCIDENTAL = re.compile(
    r"(log_level|log_processor|visualizer|work_dir|feature_cache|default_hooks\.(checkpoint|logger)"
    r"|\w+_dataloader\.(num_workers|pin_memory))(\.|$)"
)
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


def fingerprint(config: Config, data: str) -> str:
    """Eight characters that change with the settings, the user's modules or the data.

    Args:
        data: From :func:`data_fingerprint`. It stands in for the data's path.
    """

    def settings(entry: Any, path: str) -> Any:
        if not isinstance(entry, Mapping):
            return data if path == "data_source.root." else entry
        kept = (key for key in entry if not INCIDENTAL.match(f"{path}{key}"))
        return {str(key): settings(entry[key], f"{path}{key}.") for key in kept}

    sources = _users_sources(custom_modules(config))
    code = {name: ast.dump(tree) for name, tree in sources.items()}
    text = json.dumps([settings(config.to_dict(), ""), code], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def data_fingerprint(root: str | None) -> str:
    """A hash of a table's content, or of the names and sizes of a folder's images."""
    if root is None:
        return ""
    folder = Path(root).expanduser()
    if folder.is_file():
        return root + file_digest(folder)
    files = map(Path, image_paths(folder) if folder.is_dir() else ())
    lines = [f"{f.relative_to(folder).as_posix()} {f.exists() and f.stat().st_size}" for f in files]
    return hashlib.sha256(ascii(lines).encode()).hexdigest() if lines else root


def custom_modules(config: Config) -> list[str]:
    """The names in a config's ``custom_imports``."""
    names = (config.get("custom_imports") or {}).get("imports") or []
    return [names] if isinstance(names, str) else list(names)


def _users_sources(names: Iterable[str]) -> dict[str, ast.Module]:
    """These modules, and those of the user's that they import. Loading a config imported them."""
    found: dict[str, ast.Module] = {}
    waiting = [(name, True) for name in names]
    while waiting:
        name, named = waiting.pop()
        module = sys.modules.get(name)
        if name in found or name.partition(".")[0] == "mmpretrain_ipe" or module is None:
            continue
        path = Path(vars(module).get("__file__") or "").resolve()
        if path.suffix == ".py" and (named or not any(map(path.is_relative_to, _INSTALLED))):
            found[name] = ast.parse(path.read_bytes())
            waiting += [(other, False) for other in _imports(found[name], module.__package__)]
    return found


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))
