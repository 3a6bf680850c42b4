import runpy

import numpy as np
import pytest

from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.datasets.sources.subsets import LongTail

NUMBERED = Split(np.arange(50_000), np.arange(50_000) // 500)


@pytest.mark.parametrize(("imbalance", "total"), [(10, 19_573), (50, 12_608), (100, 10_847)])
def test_the_published_counts(imbalance, total):
    assert sum(LongTail(imbalance, 0, 20).counts(500, 100)) == total


def test_the_counts_of_cifar_10_and_of_step_imbalance():
    assert LongTail(100, 0, 20).counts(5000, 10)[::3] == [5000, 1077, 232, 50]
    assert sum(LongTail(100, 0, 20).counts(5000, 10)) == 12_406
    assert LongTail(100, 0, 20, "step").counts(500, 100) == [500] * 50 + [5] * 50


def test_the_cut_is_one_generators_shuffle_of_each_class():
    train, val = LongTail(100, seed=3, held_out=20).cut(NUMBERED)
    random = np.random.RandomState(3)
    for label, kept in ((0, 500), (1, 477), (2, 455)):
        order = np.arange(500 * label, 500 * label + 500)
        random.shuffle(order)
        assert train.images[train.labels == label].tolist() == sorted(order[:kept])
        assert val.images[val.labels == label].tolist() == sorted(order[kept:][-20:])


@pytest.mark.parametrize("imbalance", [10, 50, 100])
def test_the_cut_agrees_with_the_unpacking_script(shared_data, imbalance):
    folders = runpy.run_path(str(shared_data / "unpack_cifar100.py"))["training_folders"](imbalance)
    for name, part in zip(("train", "val"), LongTail(imbalance, 0, 20).cut(NUMBERED), strict=True):
        assert part.images.tolist() == sorted(n for n in folders if folders[n] == name)
