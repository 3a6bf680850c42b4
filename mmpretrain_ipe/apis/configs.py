"""Finding a config, and pointing it at a user's data and work directory."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmpretrain_ipe.apis.methods import apply_method
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.files import CONFIGS

# What the runner reads from a config's top level, also where the config does not mention it.
_RUNNER_KEYS = """
    activation_checkpointing auto_scale_lr calibration compile custom_hooks custom_imports
    data_preprocessor data_source default_hooks default_scope env_cfg experiment_name
    feature_cache find_unused_parameters launcher load_from log_level log_processor model
    model_wrapper_cfg optim_wrapper param_scheduler randomness resume runner_type sync_bn test_cfg
    test_dataloader test_evaluator train_cfg train_dataloader val_cfg val_dataloader val_evaluator
    visualizer work_dir
"""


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
    method: str | None = None,
) -> Config:
    """Load a config and apply what a user gave beside it.

    Args:
        data: A folder or a CSV, which becomes ``data_source.root``.
        work_dir: Defaults to the config's, or else to ``work_dirs/<name of the config>``.
        options: Overrides with dotted keys, such as ``{"train_cfg.max_epochs": 5}``.
        method: A baseline's name or file, whose own settings come before the options.
    """
    loaded = deepcopy(config) if isinstance(config, Config) else read_config(find_config(config))
    if method is not None:
        apply_method(loaded, method)
    for key in options or {}:
        _check_option(key, loaded)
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
    if method is not None:
        # A saved config names its own run's folder, which another method must not take over.
        own = Path(loaded.pop("work_dir", None) or default)
        default = own.with_name(f"{own.name}_{Path(method).stem}")
    loaded.work_dir = str(work_dir or loaded.get("work_dir") or default)
    return loaded


def _check_option(key: str, config: Config) -> None:
    """Refuse an override that nothing would read, such as ``max_epochs`` without ``train_cfg``."""
    if key.split(".")[0] in {*config, *_RUNNER_KEYS.split()}:
        return
    known = list(_dotted_keys(config.to_dict()))
    meant = [name for name in known if name.endswith(f".{key}")] or get_close_matches(key, known, 1)
    raise UserError(
        f"the config has no entry {key}. Give the whole name, such as "
        f"{' or '.join(meant[:3]) or 'train_cfg.max_epochs'}."
    )


def _dotted_keys(entries: Mapping[str, Any]) -> Iterator[str]:
    for name, value in entries.items():
        yield name
        if isinstance(value, Mapping):
            yield from (f"{name}.{key}" for key in _dotted_keys(value))


def read_config(path: Path) -> Config:
    """Read any config file, ours or plain MMPretrain's."""
    try:
        return Config.fromfile(path)
    except (OSError, SyntaxError, ImportError, KeyError, TypeError, NameError) as error:
        advice = ""
        if "Duplicate key" in str(error):
            advice = " To lay a baseline over a config, give it as --method, not as a second base."
        raise UserError(
            f"the config {path} cannot be read: {first_line(error)}.{advice}"
        ) from error
