import numpy as np
import pytest
import torch

from mmpretrain_ipe.models.bursts import burst_folds, cross_validate, find_bursts
from mmpretrain_ipe.models.probe import fit_probe, within_class_whitening


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def fit(features, labels):
    return fit_probe(features, labels, scale=10, shrinkage=0.5)


def test_whitening_scales_each_axis_by_its_shrunk_variance_within_classes():
    means = torch.tensor([[0.0, 0.0], [50.0, 50.0]])
    labels = torch.tensor([0, 0, 1, 1])
    features = means[labels] + torch.tensor([[3.0, 0], [-3, 0], [0, 1], [0, -1]])
    # The variances are as 9 to 1, so 1.8 and 0.2 of their mean.
    expected = torch.tensor([1.8 + 0.2, 0.2 + 0.2]).rsqrt().diag()
    assert torch.allclose(within_class_whitening(features, labels, means, 0.2), expected)


def test_the_probe_finds_a_rare_class_under_loud_correlated_noise():
    def draw(labels):
        loud = 10 * torch.randn(len(labels), 1) * torch.ones(32)
        return 5 * torch.eye(32)[labels] + loud + 0.5 * torch.randn(len(labels), 32)

    labels, new = torch.tensor([0] * 200 + [1] * 30 + [2] * 3), torch.arange(3).repeat(100)
    predicted = fit(draw(labels), labels).cosines(draw(new)).argmax(1)
    assert (predicted == new)[new == 2].float().mean() > 0.9


def test_bursts_are_found_and_unrelated_images_stay_alone():
    scenes = torch.randn(6, 64)
    found = find_bursts(scenes.repeat(5, 1) + 0.3 * torch.randn(30, 64)).reshape(5, 6)
    assert (found == found[0]).all() and sorted(found[0]) == list(range(6))
    assert len(np.unique(find_bursts(torch.randn(30, 256)))) == 30


def test_a_model_that_only_remembers_scenes_is_seen_through():
    scene = torch.arange(24).repeat(8)
    features, labels = torch.randn(24, 128)[scene] + 0.2 * torch.randn(192, 128), scene % 2
    twins = fit(features[24:], labels[24:]).cosines(features[:24])
    assert torch.equal(twins.argmax(1), labels[:24])

    folds = burst_folds(features, labels).view(8, 24)
    assert (folds == folds[0]).all() and folds[0].bincount().tolist() == [6] * 4
    cosines, truth = cross_validate(features, labels, fit)
    assert len(truth) == 192 and (cosines.argmax(1) == truth).float().mean() < 0.75


def test_a_class_of_one_image_competes_but_is_not_scored():
    labels = torch.tensor([0] * 8 + [1] + [2] * 8)
    cosines, truth = cross_validate(torch.randn(17, 64), labels, fit)
    assert cosines.shape == (16, 3) and cosines.isfinite().all() and 1 not in truth
