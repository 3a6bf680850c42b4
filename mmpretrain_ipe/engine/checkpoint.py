"""The format of ``model.pth`` and of the checkpoints saved on the way to it."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.files import replacing
from mmpretrain_ipe.fileio.pickles import in_old_torch_format
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.models.peft.clip_vit import CLIPViT
from mmpretrain_ipe.steering.state import STATE_TYPES, from_format_1, steerer_state
from mmpretrain_ipe.steering.steerer import Steerer

FORMAT_VERSION = 2
MODEL_FILE = "model.pth"
Checkpoint = dict[str, Any]
_REQUIRED: dict[str, Any] = {
    "config": dict,
    "classes": list,
    "class_counts": list,
    "input_size": list | tuple,
    "state_dict": dict,
    "seen": torch.Tensor,
    "held_out_labels": torch.Tensor,
}


def plain(value: Any) -> Any:
    """Reduce a value to what ``weights_only=True`` can load, with tensors on the CPU."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(plain(item) for item in value)
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__name__", str(value))


def pack(
    model: IPEClassifier,
    steerer: Steerer,
    config: Mapping[str, Any],
    seen: np.ndarray,
    cross_validated: Mapping[str, float] | None = None,
) -> Checkpoint:
    """Everything needed to use the model.

    Args:
        seen: Fingerprints of the images that were trained or calibrated on.
        cross_validated: The ``cv/`` figures of ``metrics.json``.
    """
    return {
        "format_version": FORMAT_VERSION,
        "config": config,
        "classes": list(model.classes),
        "class_counts": model.class_counts.tolist(),
        "input_size": model.input_size,
        "state_dict": model.state_dict(),
        "base_weights": _base_weights(model),
        "seen": torch.from_numpy(seen.astype(np.uint64).view(np.int64)),
        "cross_validated": dict(cross_validated or {}),
        **steerer_state(steerer),
    }


def _base_weights(model: IPEClassifier) -> str | None:
    """The hash of the weights that a PEFT model needs, but its checkpoint leaves out."""
    return model.backbone.base_digest if isinstance(model.backbone, CLIPViT) else None


def seen_images(checkpoint: Checkpoint) -> np.ndarray:
    """The fingerprints that :func:`pack` stored."""
    return checkpoint["seen"].numpy().view(np.uint64)


def serialize(checkpoint: Checkpoint) -> memoryview:
    """The file's bytes. Writing to a file itself, torch reports a full disk as an opaque error."""
    buffer = io.BytesIO()
    torch.save(plain(checkpoint), buffer)
    return buffer.getbuffer()


def write_checkpoint(checkpoint: Checkpoint, path: str | Path) -> None:
    """Save atomically: a crash or a full disk leaves the previous file whole."""
    with replacing(path) as partial:
        partial.write_bytes(serialize(checkpoint))


def load_plain_data(path: str | Path) -> Any:
    """Load a file that torch saved, running nothing from it."""
    try:
        old = in_old_torch_format(Path(path))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    if old:
        raise UserError(
            f"{path} is in torch's old format, which torch cannot load safely. If you trust "
            "the file, convert it with torch.save(torch.load(OLD, weights_only=False), NEW)."
        )
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive or pickle can fail in nearly any way.
        raise UserError(
            f"{path} is cut off, damaged, or holds more than plain data. Copy it again or use "
            "another checkpoint."
        ) from error


def read_checkpoint(path: str | Path) -> Checkpoint:
    """Load one of our checkpoints as plain data in today's format, running nothing from it."""
    if not Path(path).is_file():
        raise UserError(
            f"there is no checkpoint at {path}. Training leaves {MODEL_FILE}; give that."
        )
    checkpoint = upgraded(load_plain_data(path), path)
    if not _checksums_hold(path):
        raise UserError(f"{path} is damaged: a checksum fails. Copy it again.")
    return checkpoint


def upgraded(checkpoint: Any, path: str | Path) -> Checkpoint:
    """Check what a file held, and give it in today's format."""
    version = checkpoint.get("format_version") if isinstance(checkpoint, dict) else None
    if not isinstance(version, int):
        raise UserError(
            f"{path} was not saved by mmpretrain_ipe. To start from other weights, name them in "
            "model.backbone.init_cfg."
        )
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade mmpretrain_ipe."
        )
    _check_keys(checkpoint, _REQUIRED, path)
    if version == 1:
        checkpoint |= {**from_format_1(checkpoint), "format_version": FORMAT_VERSION}
        # Its temperature already holds this floor.
        checkpoint["state_dict"].pop("head.least_temperature", None)
        checkpoint["cross_validated"] = {}
    _check_keys(checkpoint, STATE_TYPES | {"cross_validated": dict}, path)
    return checkpoint


def _check_keys(checkpoint: Checkpoint, types: Mapping[str, Any], path: str | Path) -> None:
    for key, kind in types.items():
        if key not in checkpoint or not isinstance(checkpoint[key], kind):
            raise UserError(f"{path} is damaged: it has no {key}. Use another checkpoint.")


def _checksums_hold(path: str | Path) -> bool:
    """torch writes them but never checks them, and would load changed bytes as weights."""
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is None
    except BadZipFile:
        return False


def restore(model: IPEClassifier, checkpoint: Checkpoint, path: str | Path) -> None:
    """Load the weights, refusing any difference from the model."""
    if tuple(checkpoint["classes"]) != model.classes:
        odd = sorted(set(checkpoint["classes"]) ^ set(model.classes))
        raise UserError(
            f"{path} was trained on other classes than this data has "
            f"({f'{odd[0]} is in only one of them' if odd else 'their order differs'}). "
            "Use the data that it was trained on, or train anew."
        )
    wanted, stored = model.state_dict(), checkpoint["state_dict"]
    shapes = {name: getattr(value, "shape", None) for name, value in stored.items()}
    differing = sorted(wanted.keys() ^ stored.keys()) or [
        name for name, value in wanted.items() if value.shape != shapes[name]
    ]
    if differing:
        raise UserError(
            f"{path} does not fit the config's model: {len(differing)} weights differ, such as "
            f"{differing[0]}. Use the config that it was trained with."
        )
    # Release 0.1.0 stored no hash.
    if checkpoint.get("base_weights") not in (None, _base_weights(model)):
        raise UserError(
            f"{path} was trained on other base weights than {model.backbone.source} now has. "
            "Restore those weights, or train anew."
        )
    model.load_state_dict(stored)
