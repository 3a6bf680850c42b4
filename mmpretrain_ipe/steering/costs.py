"""What each label gains, from class weights and the rules ``cost``, ``merge`` and ``maximise``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.rules import Rule, join_names

#: The most sets of labels with costs of their own. A full cost matrix has one for each class.
MAX_COST_COLUMNS = 1000
# Labels of a merged set gain the same. This much more picks the likeliest of them.
_TIE_BREAK = 1e-3
_F1_ROUNDS = 12


@dataclass(frozen=True)
class Gains:
    """The gain of label j for an image of class i: a diagonal matrix plus one of low rank.

    A right label gains its class's weight, and an ordinary mistake nothing.

    Attributes:
        weights: Shape ``(C,)``.
        diagonal: Shape ``(C,)``.
        rows: Shape ``(C, K)``.
        columns: Shape ``(K, C)``.
        barred: Minus infinity for labels that are never given and 0 for others, shape ``(C,)``.
    """

    weights: Tensor
    diagonal: Tensor
    rows: Tensor
    columns: Tensor
    barred: Tensor

    def __call__(self, posterior: Tensor) -> Tensor:
        """Each label's expected gain, from class probabilities. Shapes are ``(N, C)``."""
        gains = torch.addcmul(self.barred, posterior, self.diagonal)
        return gains if self.is_diagonal else gains + posterior @ self.rows @ self.columns

    @property
    def is_diagonal(self) -> bool:
        """Whether this only weighs classes, which a bias on the logits can do."""
        return not len(self.columns)


def merged_sets(rules: Sequence[Rule], places: Mapping[str, int]) -> Tensor:
    """Give each class the first class of the merged set that it is in, shape ``(C,)``."""
    sets = torch.arange(len(places))
    for rule in rules:
        if rule.kind == "merge":
            joined = sets[[places[name] for name in rule.classes]]
            sets[torch.isin(sets, joined)] = joined.min()
    return sets


def pooled(values: Tensor, sets: Tensor) -> Tensor:
    """Replace each class's value ``(C,)`` by the sum over its merged set."""
    return torch.zeros_like(values).index_add_(0, sets, values)[sets]


def build_gains(
    weights: Tensor, rules: Sequence[Rule], places: Mapping[str, int], sets: Tensor
) -> Gains:
    """Combine the worth of a right label for each class ``(C,)`` with costs and merged sets."""
    weights = weights.float()
    barred = torch.zeros_like(weights).masked_fill(weights == 0, -torch.inf)
    relief, column_of = _relief(rules, places, sets)
    known = column_of >= 0
    columns = (column_of == torch.arange(relief.shape[1])[:, None]).float()
    # A rule whose two sets overlap also covers right labels, which must keep their gain.
    own = torch.zeros_like(weights)
    own[known] = relief[known, column_of[known]]
    diagonal = weights * (1 - own + _TIE_BREAK * (pooled(torch.ones_like(sets), sets) > 1))
    return Gains(weights, diagonal, weights[:, None] * relief, columns, barred)


def _relief(
    rules: Sequence[Rule], places: Mapping[str, int], sets: Tensor
) -> tuple[Tensor, Tensor]:
    """1 less each mistake's cost ``(C, K)``, and each label's column in it or -1, ``(C,)``."""
    names = np.array(list(places), dtype=object)
    sizes = sets.bincount()
    merges = [tuple(names[(sets == first).numpy()]) for first in (sizes > 1).nonzero()[:, 0]]
    costs = [Rule("cost", members, 0, members) for members in merges]
    costs += [rule for rule in rules if rule.kind == "cost"]
    # Labels that the same rules name share a column.
    naming: dict[int, list[int]] = {}
    for number, rule in enumerate(costs):
        for name in rule.said:
            naming.setdefault(places[name], []).append(number)
    numbers: dict[tuple[int, ...], int] = {}
    column_of = np.full(len(places), -1)
    for label, found in naming.items():
        column_of[label] = numbers.setdefault(tuple(found), len(numbers))
    if len(numbers) > MAX_COST_COLUMNS:
        raise PreferenceError(
            f"costs are given for over {MAX_COST_COLUMNS:,} sets of labels, which is the limit. "
            "Give one cost for a whole set of classes."
        )
    relief = np.zeros((len(places), len(numbers)), np.float32)
    set_by = np.full(relief.shape, -1, np.int32)
    # Narrower rules come later, and so override the rules that contain them.
    for number in sorted(
        range(len(costs)), key=lambda n: -len(costs[n].classes) * len(costs[n].said)
    ):
        rule = costs[number]
        labels = [places[name] for name in rule.classes]
        cells = np.ix_(labels, list({column_of[places[name]] for name in rule.said}))
        for earlier in set(set_by[cells].flat) - {-1}:
            _check_override(costs[earlier], rule)
        relief[cells], set_by[cells] = 1 - rule.number, number
    for merge in costs[: len(merges)]:
        for rule in costs[len(merges) :]:
            _check_merge(merge, rule)
    return torch.from_numpy(relief), torch.from_numpy(column_of)


def _check_override(wider: Rule, rule: Rule) -> None:
    truths, said = set(wider.classes) & set(rule.classes), set(wider.said) & set(rule.said)
    inside = len(truths) == len(rule.classes) and len(said) == len(rule.said)
    narrower = len(truths) < len(wider.classes) or len(said) < len(wider.said)
    if wider.value != rule.value and len(truths | said) > 1 and not (inside and narrower):
        raise PreferenceError(
            f"these rules contradict each other: {wider.describe()}; {rule.describe()}. Keep one."
        )


def _check_merge(merge: Rule, rule: Rule) -> None:
    if rule.value and {*rule.classes, *rule.said} <= set(merge.classes):
        raise PreferenceError(
            f"these rules contradict each other: {join_names(merge.classes, 'and')} count as one "
            f"class; {rule.describe()}. Keep one."
        )


def macro_f1_gains(
    posterior: Tensor,
    image_weights: Tensor,
    importance: Tensor,
    rules: Sequence[Rule],
    places: Mapping[str, int],
) -> Gains:
    """The gains that are the gradient of the expected macro F1 at its maximum, by Frank-Wolfe.

    Args:
        posterior: Class probabilities of some images, shape ``(N, C)``.
        image_weights: Their shares of the images to come, shape ``(N,)``.
        importance: Each class's weight in the mean, shape ``(C,)``.
    """
    sets, image_weights = merged_sets(rules, places), image_weights.float()
    mix = pooled(image_weights @ posterior, sets).clamp(min=1e-9)
    said, hits = mix, mix / 2
    for step in range(_F1_ROUNDS + 1):
        # F1 = 2·hits / (mix + said)
        scale = importance.float() / (mix + said)
        gains = build_gains(2 * scale, rules, places, sets)
        penalty = -scale * 2 * hits / (mix + said)
        gains = replace(
            gains,
            rows=torch.cat([gains.rows, torch.ones(len(mix), 1)], 1),
            columns=torch.cat([gains.columns, penalty[None]]),
        )
        labels = gains(posterior).argmax(1)
        right = chance_of(labels, posterior, sets)
        new_said, new_hits = (
            pooled(labels.bincount(weights, len(mix)).float(), sets)
            for weights in (image_weights, image_weights * right)
        )
        said, hits = said.lerp(new_said, 2 / (step + 3)), hits.lerp(new_hits, 2 / (step + 3))
    return gains


def chance_of(labels: Tensor, posterior: Tensor, sets: Tensor | None) -> Tensor:
    """The chance that each label ``(N,)`` is right, or at least in the right merged set."""
    if sets is None:
        return posterior.gather(1, labels[:, None])[:, 0]
    return (posterior * (sets == sets[labels][:, None])).sum(1)
