"""Intervals for rates, among images of which some show the same patient, object or scene.

A rate's variance is estimated from whole groups, and turned into the number of independent images
that would give it. That number goes into Clopper and Pearson's interval (Korn and Graubard's way).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtri, stdtrit

CONFIDENCE = 0.95
_TAIL = (1 - CONFIDENCE) / 2
#: The half-width of a normal interval, in standard deviations.
DEVIATIONS = float(ndtri(1 - _TAIL))


class Estimate(NamedTuple):
    """A rate from 0 to 1 with the ends of its interval, as numbers or as arrays of them."""

    value: Any
    low: Any
    high: Any


class _Cells:
    """Images tallied by group and class. Each array has one entry for each pair that occurs."""

    def __init__(
        self, right: ArrayLike, classes: ArrayLike, groups: ArrayLike, num_classes: int = 0
    ) -> None:
        hits, labels = np.asarray(right, dtype=np.float64), np.asarray(classes)
        self.images = np.bincount(labels, minlength=num_classes)
        width = max(len(self.images), 1)
        cells, cell = np.unique(np.asarray(groups) * width + labels, return_inverse=True)
        self.groups, self.classes = np.divmod(cells, width)
        self.rates = np.bincount(labels, hits, num_classes) / self.images.clip(1)
        self.shares = np.bincount(cell) / self.images[self.classes]
        surplus = np.bincount(cell, hits - self.rates[labels])
        self.residuals = surplus / self.images[self.classes]

    def by_class(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes, values, len(self.images))

    def hidden_variance(self) -> np.ndarray:
        """By how much residuals around each class's own rate understate its variance.

        That is 1/n of it for n groups. One coin flip is added to the groups in estimating it,
        since a few groups may agree by chance.
        """
        inverse = self.by_class(self.shares**2)
        return inverse * (self.by_class(self.residuals**2) + inverse**2 / 4)


def mean_rate(
    right: ArrayLike, classes: ArrayLike | None, groups: ArrayLike, widening: float = 1.0
) -> Estimate:
    """The mean over the classes present of their rates, such as balanced accuracy.

    Args:
        right: Whether each image is a success, shape ``(N,)`` with N above 0.
        classes: Shape ``(N,)``. None pools all images, as for plain accuracy.
        groups: Numbers from 0, equal for the images of one group. Shape ``(N,)``.
        widening: A factor on the variance, for images that depend on each other in further ways.
    """
    classes = np.zeros(np.shape(right), dtype=np.int64) if classes is None else classes
    cells = _Cells(right, classes, groups)
    present = np.count_nonzero(cells.images)
    shares, residuals = (np.bincount(cells.groups, x) for x in (cells.shares, cells.residuals))
    variance = (residuals @ residuals + cells.hidden_variance().sum()) / present**2
    fewest = present**2 / (shares @ shares)
    most = present**2 / (1 / cells.images[cells.images > 0]).sum()
    rate = cells.rates.sum() / present
    return Estimate(*map(float, _estimate(rate, variance, fewest, most, widening)))


def class_rates(
    right: ArrayLike, classes: ArrayLike, groups: ArrayLike, num_classes: int, widening: float = 1.0
) -> Estimate:
    """Each class's rate, as arrays ``(C,)`` with NaN for a class that has no image.

    The true labels as ``classes`` give recall, and the predicted ones precision. The other
    arguments are those of :func:`mean_rate`.
    """
    cells = _Cells(right, classes, groups, num_classes)
    variance = cells.by_class(cells.residuals**2) + cells.hidden_variance()
    fewest = 1 / cells.by_class(cells.shares**2).clip(1e-12)
    found = _estimate(cells.rates, variance.clip(1e-30), fewest, cells.images.clip(1), widening)
    return Estimate(*(np.where(cells.images > 0, values, np.nan) for values in found))


def _estimate(rate: Any, variance: Any, fewest: Any, most: Any, widening: float) -> Estimate:
    """The interval of a rate whose images count as ``fewest`` by groups, and ``most`` singly."""
    # A variance from few groups is itself unsure, which Student's t allows for.
    doubt = (stdtrit(np.maximum(fewest - 1, 1), 1 - _TAIL) / DEVIATIONS) ** 2
    trials = np.clip(rate * (1 - rate) / (variance * doubt), fewest, most) / widening
    hits, misses = rate * trials, (1 - rate) * trials
    low = np.where(hits > 0, betaincinv(hits, misses + 1, _TAIL), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - _TAIL), 1.0)
    return Estimate(rate, low, high)
