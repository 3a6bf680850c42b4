"""What a preference is expected to change, judged on held-out images."""

import math
from collections.abc import Sequence

from torch import Tensor

from mmpretrain_ipe.preference.groups import class_precision, class_recall, shot_groups

_MOST_NAMED = 12


def expected_change(
    predicted: Tensor, labels: Tensor, counts: Tensor, classes: Sequence[str], named: Sequence[int]
) -> list[str]:
    """Describe the change in recall for each shot group and for the named classes.

    Args:
        predicted: Labels predicted without and with the preference, shape ``(2, N)``.
        labels: The true labels, shape ``(N,)``.
        counts: Training images of each class, shape ``(C,)``.
        named: The classes that the preference names.
    """
    recall = class_recall(predicted, labels, len(classes))
    before, after = (shot_groups(counts).mean_recall(row) for row in recall)
    groups = ", ".join(f"{name} {_change(before[name], after[name])}" for name in before)
    lines = [f"Expected recall, from {len(labels)} held-out images: {groups}"]
    if not 0 < len(named) <= _MOST_NAMED:
        return lines
    precision = [class_precision(row, labels, len(classes)) for row in predicted]
    for label in named:
        size = int((labels == label).sum())
        change = (
            f"recall {_change(*recall[:, label].tolist())}, "
            f"precision {_change(*(float(p[label]) for p in precision))} "
            f"({size} image{'s' * (size > 1)})"
        )
        lines.append(f"  {classes[label]}: {change if size else 'no held-out image to judge by'}")
    others = [label for label in range(len(classes)) if label not in named]
    if others:
        lines.append(f"  other classes: recall {_change(*recall[:, others].nanmean(1).tolist())}")
    return lines


def _change(before: float, after: float) -> str:
    return " -> ".join("n/a" if math.isnan(v) else f"{v:.1%}" for v in (before, after))
