"""What a policy promises, and what it is expected to do to 1,000 images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from mmpretrain_ipe.preference.groups import class_precision, class_recall, shot_groups
from mmpretrain_ipe.preference.rules import Rule, join_names
from mmpretrain_ipe.steering.mix import class_mask
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.rates import (
    AT_MOST,
    CONFIDENCE,
    Goal,
    effective_counts,
    interval,
    lower_bound,
    set_tallies,
    wanted_rate,
)
from mmpretrain_ipe.steering.review import Trial

_MOST_NAMED = 12


@dataclass(frozen=True)
class Count:
    """Images in 1,000, with the ends of the interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = map(_rounded, (self.value, self.low, self.high))
        return f"{value} ({low} to {high})"


@dataclass(frozen=True)
class SetCounts:
    """What becomes of a pooled set of classes, in 1,000 images of the expected mix."""

    found: Count
    missed: Count
    false_alarms: Count


def _rounded(count: float) -> str:
    return f"{count:.1f}" if 0 < count < 9.95 else f"{count:,.0f}"


def _counts(totals: np.ndarray) -> tuple[Count, Count]:
    """The successes and the failures of summed tallies."""
    size, (rate, low, high) = 1000 * totals[1], np.nan_to_num(interval(totals))
    return (
        Count(size * rate, size * low, size * high),
        Count(size * (1 - rate), size * (1 - high), size * (1 - low)),
    )


def set_counts(trial: Trial, mask: np.ndarray) -> SetCounts:
    """Count the labels in a set of classes ``(C,)``, before any review."""
    member, within = mask[trial.truth], mask[trial.labels]

    def counts(kind: str) -> tuple[Count, Count]:
        inside, outside = set_tallies(kind, member, member * 1.0, trial.weights, trial.groups)
        return _counts(within @ inside + ~within @ outside)

    return SetCounts(*counts("recall"), counts("false_alarms")[1])


def overall_counts(trial: Trial) -> dict[str, Count]:
    """The ``right`` and ``wrong`` labels, those sent to ``review``, and wrong ones ``unseen``."""
    kept = trial.tallies("accuracy")[1]
    right, wrong = _counts(kept.sum(0))
    unseen = kept.sum(0)
    unseen[0] = trial.weights @ (trial.right | trial.needs_review)
    review = _counts(trial.totals("review"))[1]
    return dict(right=right, wrong=wrong, review=review, unseen=_counts(unseen)[1])


def promise(rule: Rule, totals: np.ndarray) -> str:
    """Say whether a target is promised and, if not, the most that can be."""
    rate, trials = wanted_rate(rule), float(effective_counts(totals)[1])
    if Goal(rate, CONFIDENCE).is_met(totals):
        return f"promised with {CONFIDENCE:.0%} confidence"
    if rule.kind == "review" and totals[0] >= totals[1]:
        return "promised"
    bound = math.floor(1000 * lower_bound(totals)) / 10
    most = 100 - bound if rule.kind in AT_MOST else bound
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log(rate)) if rate < 1 else math.inf
    cause = "the labelled images leave no margin for more"
    if trials < needed:
        cause = f"it rests on {trials:.0f} independent images, and a promise needs {needed:,}"
    return f"expected on average, but the most that can be promised is {most:.4g}: {cause}"


def explain_rules(policy: Policy, totals: Mapping[Rule, np.ndarray]) -> list[str]:
    """One line for each rule. Of many, those about targets come first."""
    rules = policy.preference.rules
    others = [rule for rule in rules if rule not in totals]
    hidden = set(others[_MOST_NAMED:])
    lines = [
        f"  {rule.describe()}" + (f" ({promise(rule, totals[rule])})" if rule in totals else "")
        for rule in rules
        if rule not in hidden
    ]
    if hidden:
        lines.append(f"  and {len(hidden):,} more rules")
    if policy.multipliers is not None and policy.multipliers.review is not None:
        lines.append(
            "The labels alone cannot promise this. It counts on review putting them right."
        )
    if policy.scoring.familiarity is not None and not policy.review.strangers:
        lines.append("The review budget has no room for unfamiliar images. They are only flagged.")
    return lines


def explain_outcome(policy: Policy, before: Trial, after: Trial) -> list[str]:
    """Compare the answers for the labelled images without and with the preference."""
    places, counts = policy.scoring.places, policy.scoring.counts
    predicted, truth = torch.from_numpy(np.stack([before.labels, after.labels])), after.truth
    labels, shots = torch.from_numpy(truth), shot_groups(counts)
    recall = class_recall(predicted, labels, len(places))
    old, new = (shots.mean_recall(row) for row in recall)
    changed = after is not before
    groups = ", ".join(f"{name} {_change(old[name], new[name], changed)}" for name in old)
    lines = [f"Expected recall, from {len(truth):,} held-out images: {groups}"]
    sets = named_sets(policy)
    named = list(dict.fromkeys(name for names in sets for name in names))
    if 0 < len(named) <= _MOST_NAMED:
        lines += _class_lines(predicted, labels, recall, {name: places[name] for name in named})
    was = "; without the preference in square brackets" * changed
    lines.append(f"In 1,000 images, with {CONFIDENCE:.0%} intervals{was}:")
    masks = {join_names(names): class_mask(names, places).numpy() for names in sets[:_MOST_NAMED]}
    if not masks and len(shots.masks) > 1:
        rarest = list(shots.masks.values())[-1].numpy()
        masks = {"the rarest classes together": rarest} if rarest[truth].any() else {}

    def compared(new: Count, old: Count, words: str) -> str:
        return f"{new} {words}" + f" [{_rounded(old.value)}]" * changed

    for title, mask in masks.items():
        then, now = set_counts(before, mask), set_counts(after, mask)
        lines.append(
            f"  {title}: {compared(now.found, then.found, 'found')}, "
            f"{compared(now.missed, then.missed, 'missed')}, "
            f"{compared(now.false_alarms, then.false_alarms, 'false alarms')}"
        )
    first, second = overall_counts(before), overall_counts(after)
    words = dict(right="labelled right", review="sent to review", unseen="wrong and not reviewed")
    parts = (compared(second[key], first[key], text) for key, text in words.items())
    return [*lines, f"  all images: {', '.join(parts)}"]


def named_sets(policy: Policy) -> list[Sequence[str]]:
    """The sets of classes that a policy's preference is about."""
    preference = policy.preference
    sets: list[Sequence[str]] = [
        r.classes for r in preference.rules if r.classes and r.kind != "share"
    ]
    if len(preference.class_weights) <= _MOST_NAMED and not preference.weights_are_mix:
        sets += [(name,) for name in preference.class_weights]
    return list(dict.fromkeys(sets))


def _class_lines(
    predicted: torch.Tensor, labels: torch.Tensor, recall: torch.Tensor, named: Mapping[str, int]
) -> list[str]:
    precision = [class_precision(row, labels, recall.shape[1]) for row in predicted]
    lines = []
    for name, label in named.items():
        size = int((labels == label).sum())
        change = (
            f"recall {_change(*recall[:, label].tolist())}, "
            f"precision {_change(float(precision[0][label]), float(precision[1][label]))} "
            f"({size} image{'s' * (size > 1)})"
        )
        lines.append(f"  {name}: {change if size else 'no held-out image to judge by'}")
    if others := [label for label in range(recall.shape[1]) if label not in named.values()]:
        lines.append(f"  other classes: recall {_change(*recall[:, others].nanmean(1).tolist())}")
    return lines


def _change(before: float, after: float, changed: bool = True) -> str:
    shown = (before, after) if changed else (after,)
    return " -> ".join("n/a" if math.isnan(value) else f"{value:.1%}" for value in shown)
