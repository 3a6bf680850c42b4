"""MMEngine's dataset wrappers, taken apart into the distinct images and the order of drawing them.

Caches, cues, class counts and cross-validation then see each image once.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dataset import ClassBalancedDataset, ConcatDataset, RepeatDataset
from mmpretrain.datasets import KFoldDataset
from mmpretrain.registry import DATA_SAMPLERS
from torch.utils import data

from mmpretrain_ipe.datasets.batch import unpack

Config = Mapping[str, Any]


class JoinedDataset(data.ConcatDataset[Any]):
    """Like MMEngine's ``ConcatDataset``, but ``sample_idx`` counts through all of its parts."""

    datasets: list[Any]

    def __init__(self, datasets: Sequence[Any]) -> None:
        super().__init__(datasets)
        self.metainfo, self.CLASSES = datasets[0].metainfo, datasets[0].CLASSES

    def get_gt_labels(self) -> np.ndarray:
        """All labels, shape ``(N,)``."""
        return np.concatenate([part.get_gt_labels() for part in self.datasets])

    def get_data_info(self, index: int) -> dict[str, Any]:
        """A sample as it enters the pipeline."""
        part = bisect_right(self.cumulative_sizes, index)
        return self.datasets[part].get_data_info(index - [0, *self.cumulative_sizes][part])

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {**unpack(super().__getitem__(index)), "sample_idx": index}


def unwrap(dataset: Any) -> tuple[Any, np.ndarray]:
    """Give a dataset of the distinct images, and the index in it of each of the wrapper's."""
    if isinstance(dataset, KFoldDataset):
        return unwrap(dataset.dataset)
    if isinstance(dataset, RepeatDataset):
        inner, indices = unwrap(dataset.dataset)
        return inner, np.tile(indices, dataset.times)
    if isinstance(dataset, ClassBalancedDataset):
        inner, indices = unwrap(dataset.dataset)
        return inner, indices[dataset.repeat_indices]
    if isinstance(dataset, ConcatDataset):
        parts, orders = zip(*map(unwrap, dataset.datasets), strict=True)
        starts = np.cumsum([0, *map(len, parts[:-1])])
        shifted = [order + start for order, start in zip(orders, starts, strict=True)]
        return JoinedDataset(parts), np.concatenate(shifted)
    return dataset, np.arange(len(dataset))


def innermost(dataset: Any) -> list[Any]:
    """The datasets that have the pipelines, inside any wrappers."""
    if isinstance(dataset, data.ConcatDataset):
        return [inner for part in dataset.datasets for inner in innermost(part)]
    if isinstance(dataset, KFoldDataset | RepeatDataset | ClassBalancedDataset):
        return innermost(dataset.dataset)
    return [dataset]


def map_innermost(change: Callable[[Config], Config], config: Config) -> Config:
    """Copy a dataset's config, changing the configs inside any wrappers."""
    if "datasets" in config:
        return {**config, "datasets": [map_innermost(change, part) for part in config["datasets"]]}
    if "dataset" in config:
        return {**config, "dataset": map_innermost(change, config["dataset"])}
    return change(config)


def innermost_configs(config: Config) -> list[Config]:
    """As :func:`innermost`, for configs."""
    if "datasets" in config or "dataset" in config:
        parts = config.get("datasets") or [config["dataset"]]
        return [inner for part in parts for inner in innermost_configs(part)]
    return [config]


class _Repeated(data.Subset[Any]):
    dataset: Any

    def get_gt_labels(self) -> np.ndarray:
        return np.asarray(self.dataset.get_gt_labels())[self.indices]


class WrapperSampler(data.Sampler[int]):
    """Draws from the distinct images what a sampler would have drawn from their wrapper.

    Args:
        dataset: The distinct images, from :func:`unwrap`.
        indices: Its second result.
        sampler: The config of the loader's own sampler.
    """

    def __init__(
        self, dataset: Any, indices: Sequence[int], sampler: Mapping[str, Any], seed: int | None
    ) -> None:
        self.indices = indices
        arguments = dict(dataset=_Repeated(dataset, indices), seed=seed)
        self.sampler = DATA_SAMPLERS.build(dict(sampler), default_args=arguments)

    @property
    def seed(self) -> int:
        """The inner sampler's, which resuming restores."""
        return self.sampler.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self.sampler.seed = seed

    def set_epoch(self, epoch: int) -> None:
        """Reshuffle."""
        self.sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[int]:
        return (int(self.indices[index]) for index in self.sampler)
