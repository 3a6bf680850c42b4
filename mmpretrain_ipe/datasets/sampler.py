"""Samplers for small and for imbalanced training sets."""

import math
from collections.abc import Iterator, Sized
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from mmpretrain.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class RepeatingSampler(DefaultSampler):
    """Shuffled passes over a set: one an epoch, or as many as it takes to draw ``at_least`` images.

    Args:
        at_least: The fewest images that an epoch draws, over all processes.
    """

    def __init__(self, dataset: Sized, at_least: int, seed: int | None = None) -> None:
        super().__init__(dataset, seed=seed)
        self.num_samples = math.ceil(max(len(dataset), at_least) / self.world_size)
        self.total_size = self.num_samples * self.world_size

    def __iter__(self) -> Iterator[int]:
        random, size = torch.Generator().manual_seed(self.seed + self.epoch), len(self.dataset)
        passes = [torch.randperm(size, generator=random) for _ in range(0, self.total_size, size)]
        return iter(torch.cat(passes)[self.rank : self.total_size : self.world_size].tolist())


@DATA_SAMPLERS.register_module()
class SquareRootSampler(RepeatingSampler):
    """Draws each class in proportion to the square root of its size, and its images evenly.

    A logit-adjusted loss then needs ``tau=0.5``.
    """

    def __init__(self, dataset: Any, at_least: int = 0, seed: int | None = None) -> None:
        super().__init__(dataset, at_least, seed)
        labels = torch.as_tensor(dataset.get_gt_labels())
        weights = labels.bincount()[labels].double().rsqrt()
        self.shares = weights / weights.sum()

    def __iter__(self) -> Iterator[int]:
        random = torch.Generator().manual_seed(self.seed + self.epoch)
        order = torch.randperm(len(self.shares), generator=random)
        # Evenly spaced points draw each image within one of its expected number of times.
        points = (
            torch.randperm(self.total_size, generator=random).double() + 0.5
        ) / self.total_size
        drawn = order[torch.searchsorted(self.shares[order].cumsum(0), points)]
        return iter(drawn[self.rank :: self.world_size].tolist())


@DATA_SAMPLERS.register_module()
class ClassBalancedSampler(DefaultSampler):
    """Draws each class equally often, and within a class any image.

    A logit-adjusted loss would then correct for the prior twice: use ``taus=(0,)`` or ``tau=0``.

    Args:
        size: The images that an epoch draws, over all processes. The default is the set's size.
    """

    def __init__(self, dataset: Any, size: int | None = None, seed: int | None = None) -> None:
        super().__init__(dataset, seed=seed)
        self.num_samples = math.ceil((size or len(dataset)) / self.world_size)
        self.total_size = self.num_samples * self.world_size
        labels, self.in_class_order = torch.as_tensor(dataset.get_gt_labels()).sort(stable=True)
        self.counts = labels.unique(return_counts=True)[1]

    def __iter__(self) -> Iterator[int]:
        random = torch.Generator().manual_seed(self.seed + self.epoch)
        rounds = math.ceil(self.total_size / len(self.counts))
        classes = torch.randperm(rounds * len(self.counts), generator=random) % len(self.counts)
        within = torch.randint(2**62, classes.shape, generator=random) % self.counts[classes]
        drawn = self.in_class_order[(self.counts.cumsum(0) - self.counts)[classes] + within]
        return iter(drawn[self.rank : self.total_size : self.world_size].tolist())
