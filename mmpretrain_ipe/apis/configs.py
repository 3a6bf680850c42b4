"""Finding a config, and pointing it at a user's data and work directory."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.files import CONFIGS


def find_config(name: str | Path) -> Path:
    """Resolve a path, or a shipped name such as ``ipe/resnet20_digitslt``."""
    shipped = CONFIGS / f"{str(name).removeprefix('configs/').removesuffix('.py')}.py"
    for path in (Path(name), shipped):
        if path.is_file():
            return path
    raise UserError(
        f"there is no config {name}. Give a file, or a shipped name such as ipe/resnet20_digitslt."
    )


def load_config(
    config: str | Path | Config,
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
) -> Config:
    """Load a config and apply what a user gave beside it.

    Args:
        data: A folder or a CSV, which becomes ``data_source.root``.
        work_dir: Defaults to the config's, or else to ``work_dirs/<name of the config>``.
        options: Overrides with dotted keys, such as ``{"train_cfg.max_epochs": 5}``.
    """
    loaded = deepcopy(config) if isinstance(config, Config) else _read(find_config(config))
    loaded.merge_from_dict(dict(options or {}))
    if "runner_type" not in loaded:
        raise UserError(
            "the config sets no runner_type. Inherit configs/_base_/default_runtime.py in it."
        )
    if data is not None:
        if "data_source" not in loaded:
            raise UserError("the config has no data_source for --data to point. Add one.")
        loaded.data_source.root = str(Path(data).expanduser())
    default = Path("work_dirs", Path(loaded.filename or "run").stem)
    loaded.work_dir = str(work_dir or loaded.get("work_dir") or default)
    return loaded


def _read(path: Path) -> Config:
    try:
        return Config.fromfile(path)
    except (OSError, SyntaxError, ImportError, KeyError, TypeError, NameError) as error:
        raise UserError(f"the config {path} cannot be read: {first_line(error)}.") from error
