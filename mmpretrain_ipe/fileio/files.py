"""Where our files lie, and writing so that a crash or a full disk never damages one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from mmpretrain_ipe.errors import UserError

_PACKAGE = Path(__file__).parents[1]
#: An installed package carries the configs inside; a checkout has them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
FULL_DISK = "Free some space or choose another place; files written earlier are intact."


def user_cache() -> Path:
    """The folder for what this package can compute again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmpretrain_ipe")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` once the block has succeeded."""
    path = Path(path)
    # Several processes may write the same file, such as a cache, at once.
    partial = path.with_name(f".{path.name}.{token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}. {FULL_DISK}") from error


def remove_unfinished(folder: Path, pattern: str) -> None:
    """Remove what killed processes left of files whose names match a glob pattern."""
    for partial in folder.glob(f".{pattern}.*.partial"):
        partial.unlink()
