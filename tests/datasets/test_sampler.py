import numpy as np
import pytest

from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.sampler import (
    ClassBalancedSampler,
    RepeatingSampler,
    SquareRootSampler,
)
from mmpretrain_ipe.datasets.sources import Split


@pytest.mark.parametrize(("size", "draws"), [(30, {3, 4}), (100, {1}), (250, {1})])
def test_an_epoch_is_long_enough_and_draws_all_images_evenly(size, draws):
    sampler = RepeatingSampler(range(size), at_least=100, seed=0)
    first = list(sampler)
    assert len(first) == len(sampler) == max(size, 100)
    assert set(np.bincount(first, minlength=size)) == draws
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert list(sampler) != first


def test_processes_share_one_epoch(monkeypatch):
    parts = []
    for rank in range(2):
        monkeypatch.setattr("mmengine.dataset.sampler.get_dist_info", lambda r=rank: (r, 2))
        parts += RepeatingSampler(range(5), at_least=20, seed=0)
    assert np.bincount(parts).tolist() == [4] * 5


def test_class_balanced_epochs_draw_each_class_equally_and_reach_every_image():
    labels = np.array([2, 0, 0, 0, 0, 0, 2, 5])
    dataset = LongTailDataset(Split(np.zeros((8, 1, 1, 3)), labels))
    sampler = ClassBalancedSampler(dataset, size=300, seed=0)
    first = list(sampler)
    sampler.set_epoch(1)
    assert np.bincount(labels[first]).tolist() == [100, 0, 100, 0, 0, 100]
    assert set(first) == set(range(8)) and first != list(sampler)


def test_square_root_sampling_draws_classes_as_the_roots_of_their_sizes():
    labels = np.repeat([0, 1, 2], [100, 25, 4])
    dataset = LongTailDataset(Split(np.zeros((129, 1, 1, 3), np.uint8), labels), "abc", [])
    sampler = SquareRootSampler(dataset, at_least=1700, seed=0)
    first = list(sampler)
    assert np.bincount(first).tolist() == [10] * 100 + [20] * 25 + [50] * 4
    sampler.set_epoch(1)
    assert list(sampler) != first
