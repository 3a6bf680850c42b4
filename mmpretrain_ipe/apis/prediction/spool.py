"""Holding back features on disk, for a preference that depends on all the images."""

import pickle
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

import torch
from torch import Tensor

from mmpretrain_ipe.engine.encoding.encoder import Encoded

_SAMPLE_IMAGES, _SAMPLE_VALUES = 20_000, 2**25


class Spool:
    """Reads a stream of features to its end, and replays it any number of times."""

    def __init__(self, stream: Iterable[Encoded]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        self._parts = self._images = self._values = 0
        for part in stream:
            pickle.dump((part.paths, part.errors, part.features.numpy()), self._file)
            self._parts += 1
            self._images += len(part.features)
            self._values += part.features.numel()

    def __iter__(self) -> Iterator[Encoded]:
        self._file.seek(0)
        for _ in range(self._parts):
            paths, errors, features = pickle.load(self._file)
            yield Encoded(paths, errors, torch.from_numpy(features))

    def sample(self) -> Tensor | None:
        """All features, or evenly spaced ones if they are many. None if no image could be read."""
        if not self._images:
            return None
        step = 1 + max((self._images - 1) // _SAMPLE_IMAGES, self._values // _SAMPLE_VALUES)
        kept, seen = [], 0
        for part in self:
            kept.append(part.features[-seen % step :: step].clone())
            seen += len(part.features)
        return torch.cat(kept)

    def __del__(self) -> None:
        self._file.close()
