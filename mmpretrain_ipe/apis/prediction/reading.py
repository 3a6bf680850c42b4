"""Running a model's test pipeline on files and arrays, as fast as the decoders allow."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import Compose

from mmpretrain_ipe.apis.prediction.inputs import Source, settle
from mmpretrain_ipe.datasets.transforms.loading import from_bgr
from mmpretrain_ipe.fileio.images import UnreadableImage, open_image

# With fewer bytes an image, the time goes to Python, and threads only fight over its lock.
_THREADS_FROM = 16_000
_MOST_THREADS = 16

Item = TypeVar("Item")
Pixels = np.ndarray | UnreadableImage


class PixelReader:
    """Turns images into the BGR arrays ``(H, W, 3)`` that a model was tested on."""

    def __init__(self, pipeline: Compose, input_size: Sequence[int]) -> None:
        steps = pipeline.transforms
        self._pipeline, self._shape = pipeline, (*input_size, 3)
        self._for_arrays = Compose([s for s in steps if not isinstance(s, LoadImageFromFile)])
        self._stock_loader = len(self._for_arrays.transforms) < len(steps)

    def __call__(self, sources: Sequence[Source]) -> list[Pixels]:
        """Read a batch. An image that cannot be read gives its error in place of an array."""
        work = max(math.prod(self._shape), _bytes(sources[0]), _bytes(sources[-1]))
        threads = min(torch.get_num_threads(), len(sources), _MOST_THREADS)
        if threads == 1 or work < _THREADS_FROM:
            return [self._read(source) for source in sources]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(self._read, sources))

    def _read(self, source: Source) -> Pixels:
        if isinstance(source, UnreadableImage):
            return source
        try:
            return self._file(source) if isinstance(source, str) else self._array(source)
        except UnreadableImage as error:
            # A new one, since a traceback would keep the decoded image alive.
            return UnreadableImage(error.name, error.reason)

    def _file(self, path: str) -> np.ndarray:
        settle(path)
        if not self._stock_loader:
            return self._pipeline({"img_path": path})["img"]
        with open_image(path):  # MMCV's loader has no pixel limit, and gives no reasons.
            return self._pipeline({"img_path": path})["img"]

    def _array(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype != np.uint8 or pixels.shape != self._shape:
            pixels = np.asarray(from_bgr(pixels))[..., ::-1]
        return self._for_arrays({"img": np.ascontiguousarray(pixels)})["img"]


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Prepare each item on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _bytes(source: Source) -> int:
    if isinstance(source, str):
        return os.path.getsize(source) if os.path.isfile(source) else 0  # noqa: PTH113, PTH202
    return getattr(source, "nbytes", 0)
