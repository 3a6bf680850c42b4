"""From "A matters three times as much as B" and "never miss C" to a factor for each class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.csgraph import connected_components

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.rules import join_names

Names = tuple[str, ...]
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Comparison:
    """That one set of classes matters more than another. An empty set is any class not named.

    Attributes:
        ratio: Of their weights.
        exact: Whether the text states the ratio. If not, it gives way to those that it does state.
    """

    more: Names
    less: Names
    ratio: float
    exact: bool = False


def class_weights(comparisons: Sequence[Comparison]) -> dict[str, float]:
    """Find factors that meet every comparison. A class's own overrides that of its group.

    Raises:
        PreferenceError: If the comparisons contradict each other.
    """
    sets = list(dict.fromkeys([(), *(side for c in comparisons for side in (c.more, c.less))]))
    # Each comparison is one linear equation in the log weights.
    rows = np.zeros((len(comparisons), len(sets)))
    for row, comparison in zip(rows, comparisons, strict=True):
        row[sets.index(comparison.more)] += 1
        row[sets.index(comparison.less)] -= 1
    wanted = np.log([comparison.ratio for comparison in comparisons])
    exact = np.array([comparison.exact for comparison in comparisons], dtype=bool)
    logs = _solve(rows, wanted, exact)
    for comparison, got, target in zip(comparisons, rows @ logs, wanted, strict=True):
        if abs(got - target) > _TOLERANCE if comparison.exact else got < _TOLERANCE:
            listed = join_names(comparison.more or comparison.less, "and")
            raise PreferenceError(
                f"this asks for both more and less of {listed}. Keep one of the two wishes."
            )
    weights: dict[str, float] = {}
    for names, log in sorted(zip(sets, logs, strict=True), key=lambda pair: -len(pair[0])):
        weights |= dict.fromkeys(names, float(f"{np.exp(log):.12g}"))
    return {name: weight for name, weight in weights.items() if weight != 1}


def _solve(rows: np.ndarray, wanted: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Meet the exact equations, and the others by least squares, with the first unknown at 0."""
    fixed = np.vstack([np.eye(rows.shape[1])[:1], rows[exact]])
    logs = np.linalg.lstsq(fixed, np.append(0, wanted[exact]), rcond=None)[0]
    free = null_space(fixed)
    if free.size and not exact.all():
        gaps = wanted[~exact] - rows[~exact] @ logs
        logs += free @ np.linalg.pinv(np.round(rows[~exact] @ free, 12), 1e-9) @ gaps
    # "Wolves matter three times as much as foxes" leaves foxes where they are.
    count, component = connected_components(np.abs(rows).T @ np.abs(rows))
    for label in set(range(count)) - {component[0]}:
        inside = component == label
        if (stated := rows[exact & rows[:, inside].any(1)]).size:
            logs[inside] -= logs[np.where(inside, stated.sum(0), np.inf).argmin()]
    return logs
