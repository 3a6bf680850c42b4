import math

import pytest
import torch

from mmpretrain_ipe.preference.groups import class_precision, class_recall, shot_groups
from mmpretrain_ipe.preference.prior import class_positions, class_prior
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.preference.shares import scenario_shares

CIFAR = torch.tensor([int(500 * 0.01 ** (c / 99)) for c in range(100)])
NAMED = {scenario.name: scenario for scenario in SCENARIOS}


def test_classes_are_placed_by_rank_and_ties_share_a_place():
    assert class_positions(torch.tensor([5, 90, 5, 40, 1])).tolist() == [0.625, 0, 0.625, 0.25, 1]
    assert class_positions(torch.tensor([7, 7, 7])).tolist() == [0.5, 0.5, 0.5]


def test_the_prior_runs_geometrically_through_the_three_weights():
    prior = class_prior(torch.tensor([1.0, 4.0, 9.0]), torch.linspace(0, 1, 5)).exp()
    assert prior.tolist() == pytest.approx([1 / 22, 2 / 22, 4 / 22, 6 / 22, 9 / 22])


def test_a_zero_weight_is_floored_after_normalising():
    prior = class_prior(torch.tensor([0.0, 0.0, 50.0]), torch.tensor([0.0, 0.5, 1.0])).exp()
    assert prior.tolist() == pytest.approx([0.01 / 1.02, 0.01 / 1.02, 1 / 1.02])


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda s: s.name)
def test_a_canonical_vector_gives_its_scenario_as_the_prior(scenario):
    counts = torch.arange(30, 0, -1)
    prior = class_prior(torch.tensor(scenario.vector), class_positions(counts)).exp()
    shares = scenario_shares(scenario, counts, counts)
    assert prior.tolist() == pytest.approx(shares.tolist(), rel=1e-5)


def test_a_balanced_test_set_gets_the_published_whole_counts():
    kept = [int(100 * 50 ** (-rank / 99) + 1e-9) for rank in range(100)]
    for name, expected in (("forward50", kept), ("backward50", kept[::-1])):
        shares = scenario_shares(NAMED[name], CIFAR, torch.full((100,), 100))
        assert (shares * sum(kept)).tolist() == pytest.approx(expected)


def test_a_class_without_test_images_has_no_share():
    shares = scenario_shares(NAMED["backward25"], torch.tensor([9, 5, 2]), torch.tensor([4, 3, 0]))
    assert shares.tolist() == pytest.approx([1 / 6, 5 / 6, 0])


def test_cifar_has_the_published_shot_groups():
    sizes = {name: int(mask.sum()) for name, mask in shot_groups(CIFAR).masks.items()}
    assert sizes == {"many": 35, "medium": 35, "few": 30}


def test_the_cut_adapts_where_all_classes_would_be_in_one_group():
    masks = shot_groups([9000, 4000, 2000, 900, 400, 200]).masks
    assert [mask.nonzero().flatten().tolist() for mask in masks.values()] == [
        [0, 1],
        [2, 3],
        [4, 5],
    ]
    assert list(shot_groups([30, 30, 30]).masks) == ["medium"]


def test_recall_and_precision():
    predicted, labels = torch.tensor([0, 1, 1, 1]), torch.tensor([0, 0, 1, 1])
    assert class_recall(predicted, labels, 3).tolist() == pytest.approx(
        [0.5, 1, math.nan], nan_ok=True
    )
    assert class_precision(predicted, labels, 2).tolist() == pytest.approx([1, 2 / 3])
