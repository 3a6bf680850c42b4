"""Laying a method's own settings over a config for any data, network and schedule."""

import runpy
from pathlib import Path

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.files import CONFIGS

_BASELINES = CONFIGS / "baselines"


def apply_method(config: Config, method: str) -> None:
    """Merge in what a baseline's file sets itself, leaving out its ``_base_``.

    MMEngine cannot do this, as it refuses two bases that share a key such as ``model``.

    Args:
        method: The name of a file in ``configs/baselines``, or the path of one like them.
    """
    path = _find(method)
    try:
        names = runpy.run_path(str(path))
    except (SyntaxError, ImportError, NameError, AttributeError) as error:
        raise UserError(f"the method {path} cannot be read: {first_line(error)}.") from error
    changes = {k: v for k, v in names.items() if isinstance(v, dict) and not k.startswith("_")}
    if "num_experts" not in config.get("model", {}).get("backbone", {}):
        # A head's experts then share the one feature.
        changes.get("model", {}).get("backbone", {}).pop("num_experts", None)
    if added := changes.pop("custom_imports", {}).get("imports"):
        import_modules_from_strings(added)
        changes["custom_imports"] = dict(imports=[*config.custom_imports.imports, *added])
    whitened = _is_whitened(config)
    config.merge_from_dict(changes)
    if whitened and not _is_whitened(config):
        # The replaced head was what centred the pretrained feature.
        config.model.setdefault("standardise", True)


def _is_whitened(config: Config) -> bool:
    return config.get("model", {}).get("head", {}).get("type") == "WhitenedExpertHead"


def _find(method: str) -> Path:
    for path in (Path(method), _BASELINES / f"{Path(method).stem}.py"):
        if path.is_file():
            return path
    shipped = sorted(path.stem for path in _BASELINES.glob("[!_]*.py"))
    raise UserError(f"there is no method {method}. Give a file, or one of {', '.join(shipped)}.")
