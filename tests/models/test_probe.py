import pytest
import torch

from mmpretrain_ipe.engine.cross_validation import CrossValidation
from mmpretrain_ipe.models.heads.whitened_head import WhitenedExpertHead
from mmpretrain_ipe.models.probe import fit_probe, within_class_whitening


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def fit(features, labels):
    return fit_probe(features, labels, scale=10, shrinkage=0.5)


def test_whitening_scales_each_standardised_axis_by_its_shrunk_variance_within_classes():
    means = torch.tensor([[0.0, 0.0], [4.0, 600.0]])
    labels = torch.tensor([0, 0, 1, 1])
    features = means[labels] + torch.tensor([[3.0, 0], [-3, 0], [0, 100], [0, -100]])
    # The variances within classes are 4.5 and 5,000, and in all 8.5 and 95,000.
    scaling = (torch.tensor([8.5, 95_000]) / 47_504.25 + 1e-3).rsqrt()
    within = torch.tensor([4.5, 5000]) * scaling**2
    expected = (scaling * (within / within.mean() + 0.2).rsqrt()).diag()
    assert torch.allclose(within_class_whitening(features, labels, means, 0.2), expected)


@pytest.mark.parametrize("scenes", [1, 2])
def test_the_folds_choose_training_only_where_class_means_fall_short(scenes):
    labels = torch.arange(600) % 3
    # Noise is there to overfit. A class's second, rarer scene is far from its mean.
    second = (torch.arange(600) >= 480) * (scenes - 1)
    centres = torch.eye(200)[labels + 3 * second] * (2 if scenes == 1 else 8)
    features = centres + torch.randn(600, 200) * (1 if scenes == 1 else 0.3)
    head = WhitenedExpertHead(200, [200] * 3)
    probe = CrossValidation.run(head, features, labels, torch.arange(600)).probe
    assert torch.equal(probe.directions, probe.means) == (scenes == 1)


def test_the_probe_finds_a_rare_class_under_loud_correlated_noise():
    def draw(labels):
        loud = 10 * torch.randn(len(labels), 1) * torch.ones(32)
        return 5 * torch.eye(32)[labels] + loud + 0.5 * torch.randn(len(labels), 32)

    labels, new = torch.tensor([0] * 200 + [1] * 30 + [2] * 3), torch.arange(3).repeat(100)
    predicted = fit(draw(labels), labels).cosines(draw(new)).argmax(1)
    assert (predicted == new)[new == 2].float().mean() > 0.9


def test_images_that_the_backbone_has_learnt_train_every_probe_and_are_never_scored():
    labels = torch.arange(63) % 3
    features = 8 * torch.eye(10)[labels] + torch.randn(63, 10)
    # With one new image a class, only the learnt ones can teach its fold's probe.
    head = WhitenedExpertHead(10, [21] * 3)
    folds = CrossValidation.run(head, features, labels, torch.arange(63), learnt=60)
    assert torch.equal(folds.features, features[60:]) and folds.scored.all()
    assert folds.logits.argmax(1).tolist() == [0, 1, 2]
    torch.testing.assert_close(folds.probe.centre, features.mean(0))
