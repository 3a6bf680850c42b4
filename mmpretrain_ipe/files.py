"""Writing files so that a crash or a full disk never damages the previous version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmpretrain_ipe.errors import UserError


def user_cache() -> Path:
    """The folder for what this package can compute again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmpretrain_ipe")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` once the block has succeeded."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.partial")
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
        raise UserError(
            f"cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place; files written earlier are intact."
        ) from error
