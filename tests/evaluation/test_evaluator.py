import pytest
import torch
from mmpretrain.registry import METRICS

import mmpretrain_ipe  # noqa: F401


def evaluate(rows, counts, **extra):
    """Rows are (label, predicted label, confidence)."""
    metric = METRICS.build(dict(type="ReverseLTEvaluator", class_counts=counts, ratios=[25]))
    samples = []
    for label, predicted, confidence in rows:
        score = torch.full((len(counts),), (1 - confidence) / (len(counts) - 1))
        score[predicted] = confidence
        more = {key: value(label) for key, value in extra.items()}
        samples.append(dict(gt_label=torch.tensor([label]), pred_score=score, **more))
    metric.process(None, samples)
    return metric.evaluate(len(samples))


ROWS = [(0, 0, 0.9), (0, 0, 0.9), (0, 0, 0.9), (1, 1, 0.9), (1, 0, 0.9), (2, 0, 0.5)]


def test_scores_worked_by_hand():
    # Recall is (1, 1/2, 0). Forward-25 weighs it (25, 5, 1) / 31, and Backward-25 the reverse.
    forward, backward = 100 * 27.5 / 31, 100 * 3.5 / 31
    assert evaluate(ROWS, [200, 50, 5]) == pytest.approx(
        {
            "lt/top1": 400 / 6,
            "lt/balanced": 50,
            "lt/many": 100,
            "lt/medium": 50,
            "lt/few": 0,
            "lt/worst_class": 0,
            "lt/ece": 100 * (5 / 6 * 0.1 + 1 / 6 * 0.5),
            "lt/forward25": forward,
            "lt/uniform": 50,
            "lt/backward25": backward,
            "lt/mean": 50,
        },
        rel=1e-5,
    )


def test_a_group_without_test_images_is_left_out():
    metrics = evaluate(ROWS[:5], [200, 50, 5])
    assert "lt/few" not in metrics and metrics["lt/worst_class"] == 50


def test_each_scenario_is_scored_with_its_own_predictions():
    names = ("forward25", "uniform", "backward25")
    keys = [f"{prefix}/{name}" for prefix in ("vector", "steered") for name in names]

    def steered(label):
        return dict(zip(keys, [0, label, 2, 2, 1, 0], strict=True))

    metrics = evaluate(ROWS, [200, 50, 5], steered_labels=steered)
    assert [metrics[f"vector/{n}"] for n in names] == pytest.approx([2500 / 31, 100, 2500 / 31])
    assert [metrics[f"steered/{n}"] for n in names] == pytest.approx([100 / 31, 100 / 3, 100 / 31])
