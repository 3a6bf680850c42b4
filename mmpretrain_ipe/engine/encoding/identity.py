"""Telling images and backbones apart, so that a cached feature is used only where it is right."""

import hashlib
import os
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from stat import S_ISREG
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.dataset import Compose

from mmpretrain_ipe import __version__
from mmpretrain_ipe.engine.assembly import without_starting_weights
from mmpretrain_ipe.engine.encoding.cache import FeatureCache
from mmpretrain_ipe.engine.encoding.reading import Source
from mmpretrain_ipe.fileio.images import UnreadableImage, map_files, read_file
from mmpretrain_ipe.models.classifier import IPEClassifier

# How long a file's time stamp may stand still: a kernel's clock tick, and FAT's two seconds.
_FINE_TICK, _COARSE_TICK = 0.02, 2.0


class Stamp(NamedTuple):
    """What shows, without reading a file, that it is unchanged.

    The time of the last status change, which no program can set back, reveals an edit that keeps
    the size and the modification time.
    """

    path: str
    device: int
    inode: int
    size: int
    modified: int
    changed: int


class Identity(NamedTuple):
    """The hash of an image's content, and for a file its stamp at the time."""

    content: bytes
    stamp: Stamp | None = None

    def holds(self) -> bool:
        """Whether the image still has that content."""
        return self.stamp is None or _stamp(self.stamp.path) == self.stamp


def short_hash(content: bytes) -> bytes:
    """A key for the cache."""
    return hashlib.sha256(content).digest()[:16]


def identify(sources: Sequence[Source], cache: FeatureCache) -> dict[int, Identity]:
    """Name images by their content, so that a moved or copied file is recognised.

    The cache also keeps each file's hash under its stamp, so a known file is not read again.

    Returns:
        The identity at each position whose image can be read.
    """
    found, stamps = {}, {}
    for index, source in enumerate(sources):
        if isinstance(source, np.ndarray):
            form = repr((source.dtype, source.shape)).encode()
            found[index] = Identity(short_hash(form + source.tobytes()))
        elif isinstance(source, str) and (stamp := _stamp(source)):
            stamps[index] = stamp
    keys = {stamp: short_hash(repr(stamp).encode()) for stamp in stamps.values()}
    contents = cache.get(list(keys.values()))
    if new := [stamp for stamp, key in keys.items() if key not in contents]:
        _settle(new)
        hashes = zip(new, map_files(_file_hash, [stamp.path for stamp in new]), strict=True)
        hashed = {keys[stamp]: content for stamp, content in hashes if content}
        cache.put(hashed)
        contents |= hashed
    for index, stamp in stamps.items():
        if keys[stamp] in contents:
            found[index] = Identity(contents[keys[stamp]], stamp)
    return found


def model_identity(model: IPEClassifier, pipeline: Compose, config: Mapping[str, Any]) -> bytes:
    """Hash all that a feature depends on but the image. The head is left out.

    Args:
        config: The config's ``model``.
    """
    parts = [_in_order(without_starting_weights(config.get(part))) for part in ("backbone", "neck")]
    pixels = model.data_preprocessor
    scaling = pixels.mean.tolist(), pixels.std.tolist(), pixels.to_rgb
    libraries = [__version__, *map(version, ("torch", "mmpretrain", "timm", "pillow"))]
    arithmetic = model.predict_precision, model.device.type
    steps = [(type(step).__name__, vars(step)) for step in pipeline.transforms]
    digest = hashlib.sha256(repr([parts, scaling, steps, libraries, arithmetic]).encode())
    # The state dict would not do: a PEFT backbone leaves its base weights out of it.
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if name.startswith(("backbone.", "neck.")):
            digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy())
    return digest.digest()


def _in_order(config: Any) -> Any:
    """The same for a config as it was written, and as a checkpoint stores it."""
    if isinstance(config, Mapping):
        return sorted((key, _in_order(value)) for key, value in config.items())
    return [_in_order(item) for item in config] if isinstance(config, list | tuple) else config


def _stamp(path: str) -> Stamp | None:
    # pathlib would double the cost.
    try:
        file = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    facts = file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
    return Stamp(os.path.abspath(path), *facts) if S_ISREG(file.st_mode) else None  # noqa: PTH100


def _settle(stamps: Sequence[Stamp]) -> None:
    """Wait until a further edit of any file just written would change its times."""
    for stamp in stamps:
        latest = max(stamp.modified, stamp.changed)
        tick = _FINE_TICK if latest % 10**9 else _COARSE_TICK
        if 0 <= (age := time.time() - latest / 1e9) < tick:
            time.sleep(tick - age)


def _file_hash(path: str) -> bytes | None:
    try:
        return short_hash(read_file(path))
    except UnreadableImage:
        return None
