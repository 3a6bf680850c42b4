import math

import pytest
import torch

from mmpretrain_ipe.preference.prior import class_prior
from mmpretrain_ipe.preference.scenarios import SCENARIOS, make_scenarios
from mmpretrain_ipe.steering.anchors import (
    apply_correction,
    fit_correction,
    preference_grid,
    search_anchors,
)
from tests.steering.problems import draw

POSITIONS = torch.linspace(0, 1, 7)
COUNTS = torch.arange(7, 0, -1)


def tilt(vector):
    return math.log(vector[2] / vector[0])


def test_the_grid_is_the_papers():
    assert len(preference_grid()) == 1330 and preference_grid().sum(1).min() == pytest.approx(0.1)


def test_anchors_make_up_for_a_model_that_responds_half_as_much_as_it_should():
    logits, labels = map(torch.tensor, draw(20_000))

    def predict(grid):
        return torch.stack([(logits + class_prior(v, POSITIONS) / 2).argmax(1) for v in grid])

    # The grid's steps of a tenth can express ratios up to 10, and so up to 3 squared.
    mild = make_scenarios((2, 3))
    anchors = search_anchors(predict, labels, COUNTS, mild)
    correction = fit_correction(anchors, mild, 10**9)
    for scenario in (mild[0], mild[-1]):
        corrected = apply_correction(torch.tensor(scenario.vector), correction)
        assert tilt(corrected) == pytest.approx(2 * tilt(scenario.vector), rel=0.25)
    assert fit_correction(anchors, mild, 4000) == pytest.approx(correction / 2, abs=1e-4)
    assert apply_correction(torch.ones(3), correction).tolist() == pytest.approx([1 / 3] * 3)


def test_anchors_stay_canonical_when_every_vector_scores_the_same():
    labels = torch.arange(700) % 7
    anchors = search_anchors(lambda grid: labels.expand(len(grid), -1), labels, COUNTS, SCENARIOS)
    assert tilt(anchors["backward10"][0]) == pytest.approx(math.log(10), abs=0.15)
    assert tilt(anchors["uniform"][0]) == 0
