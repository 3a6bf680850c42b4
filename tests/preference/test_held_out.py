"""What is fitted on held-out images, on a problem whose true posterior is known."""

import math

import pytest
import torch

from mmpretrain_ipe import PreferenceError
from mmpretrain_ipe.preference.anchors import (
    apply_correction,
    fit_correction,
    preference_grid,
    search_anchors,
)
from mmpretrain_ipe.preference.estimation import estimate_vector
from mmpretrain_ipe.preference.prior import class_prior
from mmpretrain_ipe.preference.recall_targets import solve_recall_targets
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.preference.temperature import fit_temperature

CLASSES = list("abcdefg")
POSITIONS = torch.linspace(0, 1, 7)
COUNTS = torch.arange(7, 0, -1)


def draw(size, prior=None, seed=0, gap=1.5):
    """Unit Gaussians around gap * e_c, for which gap * x is the exact balanced logit."""
    generator = torch.Generator().manual_seed(seed)
    prior = torch.ones(7) if prior is None else prior
    labels = torch.multinomial(prior, size, replacement=True, generator=generator)
    return gap * (gap * torch.eye(7)[labels] + torch.randn(size, 7, generator=generator)), labels


def tilt(vector):
    return math.log(vector[2] / vector[0])


def test_the_temperature_undoes_overconfidence():
    logits, labels = draw(5000)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


def test_a_few_easy_images_do_not_sharpen_the_scores_much():
    assert fit_temperature(6 * torch.eye(7), torch.arange(7)) > 0.9


def test_the_grid_is_the_papers():
    assert len(preference_grid()) == 1330 and preference_grid().sum(1).min() == pytest.approx(0.1)


def test_anchors_make_up_for_a_model_that_responds_half_as_much_as_it_should():
    logits, labels = draw(8000)

    def predict(grid):
        return torch.stack([(logits + class_prior(v, POSITIONS) / 2).argmax(1) for v in grid])

    mild = SCENARIOS[3:8]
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


@pytest.mark.parametrize("scenario", SCENARIOS[::5], ids=lambda s: s.name)
def test_auto_finds_the_tilt_although_the_model_leans_to_the_head(scenario):
    lean = -2 * POSITIONS
    known, labels = draw(4000, seed=1)
    logits, _ = draw(6000, class_prior(torch.tensor(scenario.vector), POSITIONS).exp())
    found = estimate_vector(logits + lean, POSITIONS, (known + lean, labels))
    assert tilt(found) == pytest.approx(tilt(scenario.vector), abs=0.4)


def test_a_recall_target_holds_on_new_images():
    logits, labels = draw(2100)
    bias, notes = solve_recall_targets(logits, labels, {"c": 0.9, "f": 0.7}, CLASSES)
    fresh, truth = draw(50_000, seed=1)
    predicted = (fresh + bias).argmax(1)
    assert float((predicted[truth == 2] == 2).float().mean()) == pytest.approx(0.9, abs=0.04)
    assert float((predicted[truth == 5] == 5).float().mean()) == pytest.approx(0.7, abs=0.05)
    assert bias.nonzero().flatten().tolist() == [2, 5] and "margin is 4 points" in notes[0]


def test_a_target_that_is_already_met_changes_nothing():
    assert not solve_recall_targets(*draw(2100), {"a": 0.3}, CLASSES)[0].any()


@pytest.mark.parametrize(
    ("size", "gap", "targets", "cause"),
    [
        (70, 1.5, {"a": 0.99}, "too few held-out images of a to tell: 99% recall needs 99"),
        (2100, 1.5, {"a": 1.0}, "out of reach"),
        (2100, 0.3, {"a": 0.99}, "out of reach: recall on the other classes would fall"),
        (2100, 1.5, {"a": 0.99, "b": 0.99}, "out of reach: the model confuses"),
    ],
)
def test_a_target_that_cannot_be_met_says_why(size, gap, targets, cause):
    with pytest.raises(PreferenceError, match=cause):
        solve_recall_targets(*draw(size, gap=gap), targets, CLASSES)
