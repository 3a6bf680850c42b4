import torch

from mmpretrain_ipe.evaluation.folds import grouped_folds, out_of_fold
from mmpretrain_ipe.models.probe import fit_probe


def fit(features, labels):
    return fit_probe(features, labels, scale=10, shrinkage=0.5).cosines


def test_groups_stay_whole_and_rare_classes_are_spread():
    random = torch.Generator().manual_seed(0)
    groups = torch.randint(60, (600,), generator=random)
    labels = torch.randint(2, (600,), generator=random)
    rare = groups < 5  # Five patients have a third class beside the others.
    labels[rare & (labels == 1)] = 2
    folds = grouped_folds(labels, 7 * groups)
    assert all(len(folds[groups == group].unique()) == 1 for group in range(60))
    assert len(folds[labels == 2].unique()) == 5
    assert 100 <= folds.bincount().min() <= folds.bincount().max() <= 140


def test_a_model_that_only_remembers_scenes_is_seen_through():
    torch.manual_seed(0)
    scene = torch.arange(40).repeat(5)
    features, labels = torch.randn(40, 128)[scene] + 0.2 * torch.randn(200, 128), scene % 2

    def accuracy(groups):
        scores, scored = out_of_fold(features, labels, grouped_folds(labels, groups), fit)
        assert scored.all()
        return (scores.argmax(1) == labels).float().mean()

    assert accuracy(torch.arange(200)) > 0.95 and accuracy(scene) < 0.7


def test_a_class_of_one_group_competes_but_is_not_scored():
    labels = torch.tensor([0] * 4 + [1] * 2 + [2] * 4)
    groups = torch.tensor([0, 1, 2, 3, 4, 4, 5, 6, 7, 8])
    folds = grouped_folds(labels, groups, 2)
    scores, scored = out_of_fold(torch.randn(10, 16), labels, folds, fit)
    assert torch.equal(scored, labels != 1) and scores[scored, 1].all()
