import pytest
import torch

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
