"""The figures of ``metrics.json``, in percent."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.evaluation.intervals import class_rates, mean_rate
from mmpretrain_ipe.preference.groups import class_recall, shot_groups
from mmpretrain_ipe.preference.scenarios import Scenario
from mmpretrain_ipe.preference.shares import scenario_accuracy


def calibration_error(confidence: Tensor, correct: Tensor, bins: int = 15) -> float:
    """The gap between confidence and accuracy, over equal-width bins weighted by their size."""
    index = ((confidence * bins).ceil().long() - 1).clamp(0, bins - 1)
    gaps = torch.zeros(bins).index_add_(0, index, confidence.float() - correct.float())
    return float(gaps.abs().sum() / len(confidence))


def summary_scores(predicted: Tensor, labels: Tensor, counts: Tensor) -> dict[str, float]:
    """Plain, balanced, shot-group and worst-class accuracy of predictions ``(N,)``."""
    recall = class_recall(predicted, labels, len(counts))
    scores = {
        "top1": float((predicted == labels).double().mean()),
        "balanced": float(recall.nanmean()),
        **shot_groups(counts).mean_recall(recall),
        "worst_class": float(recall[~recall.isnan()].min()),
    }
    return {name: 100 * value for name, value in scores.items()}


def summary_intervals(
    predicted: Tensor, labels: Tensor, counts: Tensor, groups: Tensor, widening: float = 1.0
) -> dict[str, float]:
    """``NAME_low`` and ``NAME_high`` for each of :func:`summary_scores`.

    Args:
        groups: Numbers from 0, equal for the images of one group. Shape ``(N,)``.
        widening: A factor on the variances.
    """
    right, truth, numbers = (predicted == labels).numpy(), labels.numpy(), np.asarray(groups)
    found = {
        "top1": mean_rate(right, None, numbers, widening)[1:],
        "balanced": mean_rate(right, truth, numbers, widening)[1:],
    }
    for name, mask in shot_groups(counts).masks.items():
        if (some := mask.numpy()[truth]).any():
            found[name] = mean_rate(right[some], truth[some], numbers[some], widening)[1:]
    recall = class_rates(right, truth, numbers, len(counts), widening)
    found["worst_class"] = np.nanmin(recall.low), np.nanmin(recall.high)
    return {
        f"{name}_{end}": 100 * float(value)
        for name, ends in found.items()
        for end, value in zip(("low", "high"), ends, strict=True)
    }


def scenario_scores(
    predicted: Tensor, labels: Tensor, counts: Tensor, scenarios: Sequence[Scenario]
) -> dict[str, float]:
    """Accuracy in each scenario and their mean.

    Args:
        predicted: One set of predictions for all scenarios ``(N,)``, or one for each ``(S, N)``.
        labels: Shape ``(N,)``.
        counts: Training images of each class, shape ``(C,)``.
    """
    recall = class_recall(predicted, labels, len(counts))
    accuracy = scenario_accuracy(recall, scenarios, counts, labels.bincount(minlength=len(counts)))
    accuracy = 100 * (accuracy.diagonal() if accuracy.ndim == 2 else accuracy)
    names = [scenario.name for scenario in scenarios]
    return dict(zip(names, accuracy.tolist(), strict=True)) | {"mean": float(accuracy.mean())}


def all_scores(
    labels: Tensor,
    predicted: Tensor,
    probability: Tensor,
    right: Tensor,
    steered: Mapping[str, Tensor],
    counts: Tensor,
    scenarios: Sequence[Scenario],
) -> dict[str, float]:
    """Everything in ``metrics.json``. Tensors are ``(N,)``, but for the counts ``(C,)``.

    Args:
        probability: The stated chance that each prediction is ``right``.
        steered: For scores such as ``vector/forward50``, the labels that they judge.
    """
    groups = {
        "lt": summary_scores(predicted, labels, counts)
        | {"ece": 100 * calibration_error(probability, right)}
        | scenario_scores(predicted, labels, counts, scenarios)
    }
    for prefix in dict.fromkeys(key.partition("/")[0] for key in steered):
        some = [scenario for scenario in scenarios if f"{prefix}/{scenario.name}" in steered]
        rows = torch.stack([steered[f"{prefix}/{scenario.name}"] for scenario in some])
        groups[prefix] = scenario_scores(rows, labels, counts, some)
    return {f"{p}/{name}": value for p, scores in groups.items() for name, value in scores.items()}
