import numpy as np
import pytest
from scipy.stats import binomtest

from mmpretrain_ipe.evaluation.intervals import class_rates, mean_rate


@pytest.mark.parametrize("hits", [0, 7, 20])
@pytest.mark.parametrize("shots", [1, 6])
def test_copies_of_an_image_add_nothing_to_the_exact_binomial_interval(hits, shots):
    groups = np.arange(20).repeat(shots)
    exact = (hits / 20, *binomtest(hits, 20).proportion_ci(0.95))
    assert mean_rate(groups < hits, None, groups) == pytest.approx(exact)
    by_class = np.array(class_rates(groups < hits, 0 * groups + 1, groups, 3))
    assert by_class[:, 1] == pytest.approx(exact) and np.isnan(by_class[:, [0, 2]]).all()


def test_images_of_a_group_count_for_more_if_they_fail_independently():
    right, groups = np.random.default_rng(0).random(3000) < 0.7, np.arange(100).repeat(30)
    _, low, high = mean_rate(right, None, groups)
    assert high - low == pytest.approx(2 * 1.96 * (0.21 / 3000) ** 0.5, rel=0.2)


@pytest.mark.parametrize(
    ("sizes", "shots", "sites"),
    [([90, 12, 6, 4, 3], 6, None), ([2] * 100, 1, None), ([300, 60, 30], 1, 6)],
)
def test_the_interval_of_balanced_accuracy_holds_the_truth_and_is_not_idle(sizes, shots, sites):
    random, classes = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    recalls, found = random.uniform(0.3, 0.85, len(sizes)), []
    for _ in range(300):
        groups = random.integers(sites, size=len(classes)) if sites else np.arange(len(classes))
        luck = random.uniform(-0.15, 0.15, len(classes))[groups]
        right = random.random(len(classes)) < recalls[classes] + luck
        found.append(mean_rate(*(x.repeat(shots) for x in (right, classes, groups))))
    value, low, high = np.array(found).T
    assert np.mean((low <= recalls.mean()) & (recalls.mean() <= high)) >= 0.93
    assert np.mean(high - low) < 1.6 * 2 * 1.96 * value.std()
