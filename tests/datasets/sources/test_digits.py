import numpy as np

from mmpretrain_ipe.datasets.sources import DigitsSource


def test_the_digits_are_long_tailed_with_balanced_val_and_test(load):
    splits = load(DigitsSource(imbalance=10))
    assert splits.classes == tuple("0123456789")
    assert np.bincount(splits.train.labels).tolist() == [104, 80, 62, 48, 37, 28, 22, 17, 13, 10]
    assert np.bincount(splits.val.labels).tolist() == [20] * 10
    assert np.bincount(splits.test.labels).tolist() == [50] * 10
    images = splits.train.images
    assert (images.shape[1:], images.dtype, images.max()) == ((8, 8, 3), np.uint8, 255)


def test_the_seed_moves_the_training_images_only():
    first, second = (DigitsSource(imbalance=10, seed=seed).load() for seed in (0, 1))
    assert not np.array_equal(first.train.images, second.train.images)
    assert np.array_equal(first.test.images, second.test.images)


def test_a_root_replaces_the_digits(photos, load):
    assert load(DigitsSource(photos({"a": 20, "b": 5}), imbalance=10)).classes == ("a", "b")
