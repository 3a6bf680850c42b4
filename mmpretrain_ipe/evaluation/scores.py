"""The figures of ``metrics.json``, in percent."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.evaluation.intervals import CONFIDENCE, DEVIATIONS, class_rates, mean_rate
from mmpretrain_ipe.preference.groups import class_recall, shot_groups
from mmpretrain_ipe.preference.scenarios import Scenario
from mmpretrain_ipe.preference.shares import scenario_accuracy

_BINS, _RESAMPLES = 15, 200


def _gaps(confidence: Tensor, correct: Tensor, groups: Tensor, bins: int) -> Tensor:
    """By how much each group's confidence exceeds its accuracy in each bin, ``(G, bins)``."""
    index = ((confidence * bins).ceil().long() - 1).clamp(0, bins - 1)
    gaps = (confidence.float() - correct.float()) / len(confidence)
    return torch.zeros(int(groups.max()) + 1, bins).index_put_((groups, index), gaps, True)


def calibration_error(confidence: Tensor, correct: Tensor, bins: int = _BINS) -> float:
    """The gap between confidence and accuracy, over equal-width bins weighted by their size."""
    together = torch.zeros(len(correct), dtype=torch.long)
    return float(_gaps(confidence, correct, together, bins).abs().sum())


def calibration_interval(
    confidence: Tensor, correct: Tensor, groups: Tensor, widening: float = 1.0
) -> tuple[float, float]:
    """The ends of that error's interval, from a multiplier bootstrap over whole groups."""
    gaps = _gaps(confidence, correct, groups, _BINS)
    total, shares = gaps.sum(0), groups.bincount() / len(groups)
    signs = torch.randn(_RESAMPLES, len(gaps), generator=torch.Generator().manual_seed(0))
    noise = widening**0.5 * signs @ (gaps - shares[:, None] * total)
    # Noise alone raises the error, so the lower end allows for all of it.
    low = total.abs().sum() - noise.abs().sum(1).quantile(CONFIDENCE)
    high = total.abs().sum() + DEVIATIONS * (total + noise).abs().sum(1).std()
    return max(0.0, float(low)), min(1.0, float(high))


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


def detailed_scores(
    predicted: Tensor,
    labels: Tensor,
    probability: Tensor,
    right: Tensor,
    groups: Tensor,
    counts: Tensor,
    widening: float = 1.0,
) -> dict[str, float]:
    """All intervals of the summary, and the numbers of ``images`` and ``groups`` behind them."""
    low, high = calibration_interval(probability, right, groups, widening)
    return summary_intervals(predicted, labels, counts, groups, widening) | {
        "ece_low": 100 * low,
        "ece_high": 100 * high,
        "images": len(labels),
        "groups": len(groups.unique()),
    }


def class_scores(
    predicted: Tensor, labels: Tensor, groups: Tensor, classes: Sequence[str], widening: float = 1.0
) -> dict[str, float]:
    """``class/NAME/images``, and its ``recall`` and ``precision`` with intervals if it has any."""
    columns = {"images": labels.bincount(minlength=len(classes)).tolist()}
    for rate, among in (("recall", labels), ("precision", predicted)):
        found = class_rates(predicted == labels, among, groups, len(classes), widening)
        for end, values in zip(("", "_low", "_high"), found, strict=True):
            columns[rate + end] = (100 * values).tolist()
    return {
        f"class/{name}/{key}": values[label]
        for label, name in enumerate(classes)
        for key, values in columns.items()
        if not math.isnan(values[label])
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
