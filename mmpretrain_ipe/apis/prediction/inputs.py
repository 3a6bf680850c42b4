"""The images that a user names, as one stream."""

import os
from collections.abc import Collection, Iterable, Iterator
from stat import S_ISDIR
from typing import Any

import numpy as np
from PIL import Image

from mmpretrain_ipe.engine.encoding.reading import Source
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import (
    UnreadableImage,
    image_paths,
    in_memory,
    reporting,
    swap_red_and_blue,
)

Images = str | os.PathLike[str] | np.ndarray | Image.Image | Iterable[Any]

# A listing up to this length is kept; a longer one is made again, so that memory stays flat.
_KEPT = 20_000
_PATHS, _PIXELS = (str, os.PathLike), (np.ndarray, Image.Image)


class Inputs:
    """Files, folders, arrays and Pillow images, checked at once and then read one by one.

    Attributes:
        count: The number of images, or None for a generator, which can be read only once.
        ascii: Whether all paths counted are plain ASCII.
    """

    def __init__(self, images: Images) -> None:
        self._items = _items(images)
        self.count: int | None = None
        self.ascii = True
        self._listing: list[Any] | None = None
        if isinstance(self._items, Collection):
            count, listing = 0, []
            for count, image in enumerate(_expand(self._items), 1):
                self.ascii &= not isinstance(image, str) or image.isascii()
                if count <= _KEPT:
                    listing.append(image)
            self.count, self._listing = count, listing if count <= _KEPT else None

    def __iter__(self) -> Iterator[Source]:
        for image in self._listing or _expand(self._items):
            if isinstance(image, str):
                yield image
            elif isinstance(image, np.ndarray):
                # A camera's generator may fill the same buffer again.
                yield image.copy() if self.count is None else image
            else:
                yield _to_bgr(image)


def _items(images: Images) -> Iterable[Any]:
    if isinstance(images, np.ndarray):
        is_image = images.dtype.kind not in "OU" and images.ndim != 4
        return [images] if is_image else images
    if isinstance(images, Iterable) and not isinstance(images, str | bytes):
        return images
    return [images]


def _expand(items: Iterable[Any]) -> Iterator[str | np.ndarray | Image.Image]:
    for item in items:
        if isinstance(item, _PATHS):
            path = os.path.expanduser(item)  # noqa: PTH111
            yield from _folder(path) if _is_folder(path) else (path,)
        elif isinstance(item, _PIXELS):
            yield item
        else:
            raise UserError(
                f"a {type(item).__name__} is not an image. Give paths, NumPy arrays in BGR order, "
                "or Pillow images."
            )


def _is_folder(path: str) -> bool:
    try:
        return S_ISDIR(os.stat(path).st_mode)  # noqa: PTH116
    except OSError as error:
        raise UserError(f"cannot open {path}: {error.strerror}. Check the path.") from error


def _folder(path: str) -> Iterator[str]:
    found = image_paths(path)
    if (first := next(found, None)) is None:
        raise UserError(f"{path} holds no images. Give image files, or a folder that has some.")
    yield first
    yield from found


def _to_bgr(image: Image.Image) -> np.ndarray | UnreadableImage:
    """Keep the depth and the transparency, which the model's own decoding deals with."""
    try:
        with reporting("the image"):
            stored = in_memory(image)
            if isinstance(stored, Image.Image):
                stored = np.asarray(
                    stored.convert("RGBA" if stored.has_transparency_data else "RGB")
                )
            return swap_red_and_blue(stored)
    except UnreadableImage as error:
        return error
