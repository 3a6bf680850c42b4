"""Epochs that are long enough to learn from, however few the images."""

import math
from collections.abc import Iterator, Sized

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
