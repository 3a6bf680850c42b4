"""CIFAR-100, from class folders or from its official archive."""

import hashlib
import pickle
import tarfile
from collections.abc import Sequence
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from filelock import FileLock
from mmengine.logging import print_log
from mmpretrain.datasets import CIFAR100

from mmpretrain_ipe.datasets.sources.benchmark import CLASSES
from mmpretrain_ipe.datasets.sources.file_source import FileSource
from mmpretrain_ipe.datasets.sources.listing import Listing
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Split
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.files import replacing
from mmpretrain_ipe.fileio.images import image_paths

DEFAULT_ROOT = "data/cifar100"
_TIMEOUT_SECONDS = 15


@SOURCES.register_module()
class CIFAR100Source(FileSource):
    """CIFAR-100 as class folders or as MMPretrain keeps it.

    Only the default root is downloaded to when it is empty: another one is likelier a typo.

    Args:
        root: The folder that holds ``train/`` and ``test/``, or the archive, packed or not.
        imbalance: If given, the training images are cut to a long tail with this ratio.
        seed: Seeds the cut. The published subsets have 0.
        held_out: How many of the images that the cut leaves out of a class serve for validation.
    """

    def __init__(
        self,
        root: str | Path = DEFAULT_ROOT,
        imbalance: float | None = None,
        seed: int = 0,
        held_out: int = 20,
    ) -> None:
        super().__init__(root, imbalance, seed, held_out)

    def _list(self, needed: Sequence[str]) -> Listing:
        root = self.root
        if root is None or not _is_for_archive(root):
            return super()._list(needed)
        parts = dict.fromkeys(("train", "val", "test"), Split())
        parts |= {part: _read_part(root, part) for part in needed if part != "val"}
        origins = dict.fromkeys(parts, "CIFAR-100's class {}")
        return Listing(CLASSES, parts, [], origins, "Test on the data that the model is for.")


def _is_for_archive(root: Path) -> bool:
    if root.is_file() or (root.is_dir() and any(image_paths(root))):
        return False
    archives = (root / CIFAR100.base_folder, root / CIFAR100.filename)
    return root == Path(DEFAULT_ROOT) or any(map(Path.exists, archives))


def _read_part(root: Path, part: str) -> Split:
    ((name, checksum),) = CIFAR100.train_list if part == "train" else CIFAR100.test_list
    path = root / CIFAR100.base_folder / name
    try:
        if not path.exists():
            root.mkdir(parents=True, exist_ok=True)
            with FileLock(root / ".lock"):  # Every process of a distributed run comes here.
                if not path.exists():
                    _unpack(_fetch_archive(root), root)
        content = path.read_bytes()
    except (OSError, tarfile.TarError) as error:
        raise UserError(f"cannot use {root}: {first_line(error)}. Pass another --data.") from error
    # The checksum also makes it safe to unpickle.
    if _md5(content) != checksum:
        raise UserError(f"{path} is damaged. Delete it and run again.")
    entry = pickle.loads(content, encoding="latin1")
    images = entry["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    split = Split(images, np.array(entry["fine_labels"], dtype=np.int64)).in_class_order()
    return Split(np.ascontiguousarray(split.images), split.labels)


def _fetch_archive(root: Path) -> bytes:
    """Read or download the archive. MMPretrain's own download has no timeout, and prints much."""
    path = root / CIFAR100.filename
    remedy = f"Save {CIFAR100.url} as {path}, or pass a folder with CIFAR-100 as --data."
    if path.exists():
        content = path.read_bytes()
    elif root != Path(DEFAULT_ROOT):
        raise UserError(f"{root / CIFAR100.base_folder} is incomplete. {remedy}")
    else:
        try:
            with urlopen(CIFAR100.url, timeout=_TIMEOUT_SECONDS) as response:
                print_log(f"Downloading CIFAR-100 (169 MB) to {root}.", logger="current")
                content = response.read()
        except (OSError, HTTPException) as error:
            cause = first_line(error).strip("<>")
            raise UserError(f"cannot download CIFAR-100 ({cause}). {remedy}") from error
    if _md5(content) != CIFAR100.tgz_md5:
        raise UserError(f"the archive of CIFAR-100 is damaged. {remedy}")
    return content


def _unpack(archive: bytes, root: Path) -> None:
    wanted = {f"{CIFAR100.base_folder}/{name}" for name in ("train", "test", "meta")}
    with tarfile.open(fileobj=BytesIO(archive)) as tar:
        for member in tar:
            if member.name in wanted and (file := tar.extractfile(member)):
                with replacing(root / member.name) as partial:
                    partial.write_bytes(file.read())


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
