"""The many-, medium- and few-shot classes, and recall within them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmpretrain_ipe.preference.prior import class_positions

MANY_ABOVE, FEW_BELOW = 100, 20
_LOPSIDED = 0.9


@dataclass(frozen=True)
class ShotGroups:
    """Training counts, and a class mask for each of ``many``, ``medium``, ``few`` in use."""

    counts: Tensor
    masks: dict[str, Tensor]

    def describe(self) -> str:
        """One line with each group's size and range of counts."""
        parts = []
        for name, mask in self.masks.items():
            size, least, most = int(mask.sum()), self.counts[mask].min(), self.counts[mask].max()
            span = f"{least} to {most}" if least < most else f"{most}"
            parts.append(
                f"{name}: {size} class{'es' * (size > 1)} with {span} image{'s' * int(most != 1)}"
            )
        return "; ".join(parts)

    def mean_recall(self, recall: Tensor) -> dict[str, float]:
        """Average per-class recall in each group, leaving out classes and groups with no image."""
        means = {name: recall[mask].nanmean() for name, mask in self.masks.items()}
        return {name: float(mean) for name, mean in means.items() if not mean.isnan()}


def shot_groups(counts: Sequence[int] | Tensor) -> ShotGroups:
    """Cut at 100 and 20 images, or into thirds by rank if that leaves nearly all in one group."""
    counts = torch.as_tensor(counts).cpu()
    many, few = counts > MANY_ABOVE, counts < FEW_BELOW
    if max(mask.float().mean() for mask in (many, few, ~many & ~few)) > _LOPSIDED:
        positions = class_positions(counts)
        many, few = positions < 1 / 3, positions > 2 / 3
    masks = {"many": many, "medium": ~many & ~few, "few": few}
    return ShotGroups(counts, {name: mask for name, mask in masks.items() if mask.any()})


def place_in_class(labels: Tensor) -> Tensor:
    """How many images of the same class come before each image. Shapes are ``(N,)``."""
    ordered, order = labels.sort(stable=True)
    places = torch.empty_like(labels)
    places[order] = torch.arange(len(labels)) - torch.searchsorted(ordered, ordered)
    return places


def class_recall(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """Recall of each class from 0 to 1, NaN for a class with no image.

    Args:
        predicted: Predicted labels, shape ``(..., N)``.
        labels: True labels, shape ``(N,)``.

    Returns:
        Shape ``(..., C)``.
    """
    hits = torch.zeros(*predicted.shape[:-1], num_classes, dtype=torch.float64)
    hits.index_add_(-1, labels, (predicted == labels).double())
    return hits / labels.bincount(minlength=num_classes)


def class_precision(predicted: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """Precision of each class from 0 to 1, NaN for one never predicted. Shapes are ``(N,)``."""
    return class_recall(labels, predicted, num_classes)
