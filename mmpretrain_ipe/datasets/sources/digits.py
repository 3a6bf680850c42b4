"""The handwritten digits that scikit-learn bundles, which need no download."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmpretrain_ipe.datasets.sources.file_source import FileSource
from mmpretrain_ipe.datasets.sources.listing import Listing
from mmpretrain_ipe.datasets.sources.splits import SOURCES, Split

_TEST_PER_CLASS = 50
_VAL_PER_CLASS = 20


@SOURCES.register_module()
class DigitsSource(FileSource):
    """1,797 digits of 8 x 8 pixels. The last 50 of a class are for testing, 20 more for validation.

    Args:
        root: If given, this folder or CSV is read instead, as by :class:`FileSource`.
        imbalance: If given, the training images are cut to a long tail with this ratio.
        seed: Seeds the cut.
        **options: The other arguments of :class:`FileSource`.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        imbalance: float | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(root, imbalance, seed, **options)

    def _list(self, needed: Sequence[str]) -> Listing:
        if self.root is not None:
            return super()._list(needed)
        from sklearn.datasets import load_digits  # Slow to import, and no other source needs it.

        bundle = load_digits()
        gray = np.rint(bundle.images * (255 / 16)).astype(np.uint8)
        digits = Split(gray[..., None].repeat(3, axis=3), bundle.target.astype(np.int64))
        digits = digits.in_class_order()
        from_end = np.concatenate([indices[-1] - indices for indices in digits.members()])
        test = from_end < _TEST_PER_CLASS
        train = from_end >= _TEST_PER_CLASS + _VAL_PER_CLASS
        masks = {"train": train, "val": ~train & ~test, "test": test}
        parts = {part: digits.select(mask) for part, mask in masks.items()}
        origins = dict.fromkeys(parts, "the digit {}")
        return Listing(tuple("0123456789"), parts, [], origins, "Pass the model's data as --data.")
