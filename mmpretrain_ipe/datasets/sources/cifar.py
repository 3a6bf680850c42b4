"""CIFAR-10 and CIFAR-100, from class folders or from their official archives."""

import hashlib
import pickle
import tarfile
from collections.abc import Sequence
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
from filelock import FileLock
from mmengine.logging import print_log
from mmpretrain.datasets import CIFAR10, CIFAR100

from mmpretrain_ipe.datasets.sources.file_source import FileSource
from mmpretrain_ipe.datasets.sources.listing import Listing
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Split
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.files import replacing
from mmpretrain_ipe.fileio.images import image_paths

_TIMEOUT_SECONDS = 15


class CIFARSource(FileSource):
    """CIFAR as class folders or as MMPretrain keeps it.

    Only the default root is downloaded to when it is empty: another one is likelier a typo.

    Args:
        root: The folder that holds ``train/`` and ``test/``, or the archive, packed or not. The
            default is ``data/cifar10`` or ``data/cifar100``.
        imbalance: If given, the training images are cut to a long tail with this ratio.
        seed: Seeds the cut. The published subsets have 0.
        held_out: How many of the images that the cut leaves out of a class serve for validation.
        **options: The other arguments of :class:`FileSource`, such as ``profile``.
    """

    title: str
    default_root: Path
    #: MMPretrain's dataset, which knows the archive's address, files and checksums.
    archive: type[CIFAR10]
    label_key: str

    def __init__(
        self,
        root: str | Path | None = None,
        imbalance: float | None = None,
        seed: int = 0,
        held_out: int = 20,
        **options: Any,
    ) -> None:
        super().__init__(root or self.default_root, imbalance, seed, held_out, **options)

    def _list(self, needed: Sequence[str]) -> Listing:
        root = self.root
        if root is None or not self._is_for_archive(root):
            return super()._list(needed)
        parts = dict.fromkeys(("train", "val", "test"), Split())
        parts |= {part: self._read_part(root, part) for part in needed if part != "val"}
        classes = tuple(self.archive.METAINFO["classes"])
        origins = dict.fromkeys(parts, f"{self.title}'s class {{}}")
        return Listing(classes, parts, [], origins, "Test on the data that the model is for.")

    def _is_for_archive(self, root: Path) -> bool:
        if root.is_file() or (root.is_dir() and any(image_paths(root))):
            return False
        archives = (root / self.archive.base_folder, root / self.archive.filename)
        return root == self.default_root or any(map(Path.exists, archives))

    def _read_part(self, root: Path, part: str) -> Split:
        files = self.archive.train_list if part == "train" else self.archive.test_list
        batches = [self._read_batch(root, name, checksum) for name, checksum in files]
        pixels = np.concatenate([batch["data"] for batch in batches])
        labels = np.concatenate([batch[self.label_key] for batch in batches], dtype=np.int64)
        split = Split(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels).in_class_order()
        return Split(np.ascontiguousarray(split.images), split.labels)

    def _read_batch(self, root: Path, name: str, checksum: str) -> dict[str, Any]:
        path = root / self.archive.base_folder / name
        try:
            if not path.exists():
                root.mkdir(parents=True, exist_ok=True)
                with FileLock(root / ".lock"):  # Every process of a distributed run comes here.
                    if not path.exists():
                        self._unpack(self._fetch_archive(root), root)
            content = path.read_bytes()
        except (OSError, tarfile.TarError) as error:
            cause = first_line(error)
            raise UserError(f"cannot use {root}: {cause}. Pass another --data.") from error
        # The checksum also makes it safe to unpickle.
        if _md5(content) != checksum:
            raise UserError(f"{path} is damaged. Delete it and run again.")
        return pickle.loads(content, encoding="latin1")

    def _fetch_archive(self, root: Path) -> bytes:
        """Read or download the archive. MMPretrain's own download has no timeout."""
        path, url, title = root / self.archive.filename, self.archive.url, self.title
        remedy = f"Save {url} as {path}, or pass a folder with {title} as --data."
        if path.exists():
            content = path.read_bytes()
        elif root != self.default_root:
            raise UserError(f"{root / self.archive.base_folder} is incomplete. {remedy}")
        else:
            try:
                with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                    print_log(f"Downloading {title} (170 MB) to {root}.", logger="current")
                    content = response.read()
            except (OSError, HTTPException) as error:
                cause = first_line(error).strip("<>")
                raise UserError(f"cannot download {title} ({cause}). {remedy}") from error
        if _md5(content) != self.archive.tgz_md5:
            raise UserError(f"the archive of {title} is damaged. {remedy}")
        return content

    def _unpack(self, content: bytes, root: Path) -> None:
        archive = self.archive
        batches = [name for name, _ in archive.train_list + archive.test_list]
        wanted = {f"{archive.base_folder}/{name}" for name in [*batches, archive.meta["filename"]]}
        with tarfile.open(fileobj=BytesIO(content)) as tar:
            for member in tar:
                if member.name in wanted and (file := tar.extractfile(member)):
                    with replacing(root / member.name) as partial:
                        partial.write_bytes(file.read())


@SOURCES.register_module()
class CIFAR10Source(CIFARSource):
    """CIFAR-10 (Krizhevsky, 2009). See :class:`CIFARSource`."""

    title, default_root = "CIFAR-10", Path("data/cifar10")
    archive, label_key = CIFAR10, "labels"


@SOURCES.register_module()
class CIFAR100Source(CIFARSource):
    """CIFAR-100 (Krizhevsky, 2009). See :class:`CIFARSource`."""

    title, default_root = "CIFAR-100", Path("data/cifar100")
    archive, label_key = CIFAR100, "fine_labels"


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
