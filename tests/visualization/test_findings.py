import pytest
import torch
from matplotlib.font_manager import fontManager

from mmpretrain_ipe.evaluation.scores import scenario_scores
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.visualization.control import choose_control
from mmpretrain_ipe.visualization.findings import confused_pairs, predicted_mix
from mmpretrain_ipe.visualization.lettering import letter
from mmpretrain_ipe.visualization.preference_figures import accuracy_by_scenario

LABELS = torch.tensor([0, 0, 0, 0, 2, 2])
PREDICTED = torch.tensor([0, 0, 0, 1, 0, 0])


def test_confused_pairs_come_commonest_first():
    assert confused_pairs(PREDICTED, LABELS) == [[2, 0, 2], [0, 1, 1]]
    assert confused_pairs(PREDICTED, LABELS, limit=1) == [[2, 0, 2]]
    assert confused_pairs(LABELS, LABELS) == []


def test_the_predicted_mix_weighs_each_true_class_by_its_share():
    mix = predicted_mix(PREDICTED, LABELS, torch.tensor([0.2, 0, 0.8]))
    assert mix.tolist() == pytest.approx([0.2 * 3 / 4 + 0.8, 0.2 / 4, 0])


def test_the_diagonal_of_the_heatmap_is_the_vector_scores(make_findings):
    findings = make_findings("abcd", [5, 200, 50, 10], [60] * 4, request="mine")
    predicted = torch.stack([outcome.predicted for outcome in findings.by_scenario])
    scores = scenario_scores(predicted, findings.labels, findings.train_counts, SCENARIOS)
    accuracy = accuracy_by_scenario(findings)
    assert accuracy.diagonal().tolist() == pytest.approx([scores[s.name] for s in SCENARIOS])
    assert accuracy[-1, 5] == pytest.approx(findings.chosen.scores["balanced"])


@pytest.mark.parametrize(
    ("images", "classes", "stops"), [(10_000, 100, 85), (50_000, 1000, 17), (24_426, 8142, 9)]
)
def test_the_control_gets_coarser_as_the_data_grows(images, classes, stops):
    control = choose_control(images, classes)
    assert len(control.values) == stops
    assert {"50,7.07,1", "1,1,1", "1,2.24,5"} <= set(control.values[control.plain])


def test_a_name_that_no_font_has_becomes_its_number(monkeypatch):
    bundled = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", bundled)
    names = {0: "ёж", 3: "雪豹", 4: "two\nlines", 5: "Abies " + "x" * 50 + " var. alba"}
    assert letter(names).texts == {
        0: "ёж",
        3: "class #3",
        4: "two lines",
        5: "Abies xxxxx…xx var. alba",
    }


def test_an_installed_font_is_used_for_letters_that_the_default_lacks():
    if not any("CJK" in font.name for font in fontManager.ttflist):
        pytest.skip("matplotlib knows no CJK font on this machine")
    lettering = letter({0: "雪豹"})
    assert lettering.texts == {0: "雪豹"} and len(lettering.families) > 1


def test_the_commoner_of_two_groups_is_called_frequent(make_findings):
    groups = make_findings("ab", [15, 46], [5, 5]).groups
    assert [(group.key, group.name) for group in groups] == [
        ("medium", "Frequent"),
        ("few", "Rare"),
    ]
