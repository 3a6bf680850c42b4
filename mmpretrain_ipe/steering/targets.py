"""Meeting targets for recall, precision and false alarms, each by a multiplier on the gains.

Labels that are in the same targets' sets rise and fall together, so only the best of them matters.
An image is thus reduced to a few answers, however many classes there are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.preference.rules import Rule
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.mix import class_mask
from mmpretrain_ipe.steering.policy import Multipliers, Policy
from mmpretrain_ipe.steering.rates import Goal, budget_tallies, set_tallies

SET_TARGETS = ("recall", "precision", "false_alarms")
# Targets that pull against each other raise their multipliers in small steps. From the fourth
# round on the steps are stretched, until the targets are met or clearly cannot be.
_STRETCH = (1.0,) * 3 + (1.1,) * 4 + (1.5,) * 5 + (4.0,) * 10
# The multiplier on a target's counterpart: false alarms for recall, and recall for the others.
# It is large beside the gains, so that the pooled probability draws the set's boundary.
_COUNTERPART = 30.0


@dataclass(frozen=True)
class _Term:
    """A multiplier adds ``slope`` ``(N,)`` to the gains of ``answers`` ``(A,)``."""

    answers: np.ndarray
    slope: np.ndarray


@dataclass(frozen=True)
class _Tallies:
    """Each image's tallies ``(N, 5)`` if its answer is one of a term's, and if it is not."""

    inside: np.ndarray
    outside: np.ndarray

    def totals(self, within: np.ndarray) -> np.ndarray:
        return within @ self.inside + ~within @ self.outside


class TargetSearch:
    """The labelled images, reduced to what some targets depend on.

    Of 2K + 1 terms, the first K are the rules', the next K their counterparts, and the last is the
    price of review. Review is the last answer: it misses nothing and raises no false alarm.

    Args:
        policy: The policy without targets.
        rules: K targets of the kinds in :data:`SET_TARGETS`.
        pooling: For each, whether to meet it at the least price in its counterpart.
    """

    def __init__(
        self, policy: Policy, rules: Sequence[Rule], labelled: Labelled, pooling: Sequence[bool]
    ) -> None:
        self.rules, self._pooling = rules, pooling
        masks = torch.stack([class_mask(rule.classes, policy.scoring.places) for rule in rules])
        patterns, answer_of = masks.unique(dim=1, return_inverse=True)
        raising = torch.tensor([rule.kind == "recall" for rule in rules])
        raising, nothing = torch.cat([raising, ~raising]), torch.zeros_like(masks[:1])
        # Recall gains by the chance of the set, and the others lose by the chance of the rest.
        self._columns = torch.cat([masks, masks, nothing]).float()
        self._rows = self._columns - torch.cat([~raising, torch.tensor([True])]).float()[:, None]
        importance = (policy.gains.weights * policy.mix).float()
        self._rows[len(rules) : -1] *= importance / importance[importance > 0].median()
        self._review = torch.cat([raising, torch.tensor([True])])
        reduced = [
            self._reduce(policy, policy.posteriors(logits)[1], answer_of)
            for logits in labelled.scorers(len(answer_of))
        ]
        self._gains, slopes = (
            torch.cat(parts).double().numpy().T.copy() for parts in zip(*reduced, strict=True)
        )
        members = torch.cat([patterns, patterns, torch.zeros_like(patterns[:1])])
        answers = torch.cat([members, self._review[:, None]], 1).numpy()
        self._terms = [_Term(*pair) for pair in zip(answers, slopes, strict=True)]
        weights, groups = labelled.weights(policy.mix), labelled.groups.numpy()
        self._tallies = {len(answers) - 1: _Tallies(*budget_tallies(weights, groups))}
        for number, rule in enumerate(rules):
            chance = slopes[number] + (rule.kind != "recall")
            member = masks[number][labelled.labels].numpy()
            self._tallies[number] = _Tallies(
                *set_tallies(rule.kind, member, chance, weights, groups)
            )

    def _reduce(
        self, policy: Policy, posterior: Tensor, answer_of: Tensor
    ) -> tuple[Tensor, Tensor]:
        gains = policy.gains(posterior)
        best = gains.new_empty(len(gains), int(answer_of.max()) + 2)
        largest = int(answer_of.bincount().argmax())
        for answer in range(best.shape[1] - 1):
            if answer != largest:
                best[:, answer] = gains[:, answer_of == answer].amax(1)
        others = torch.where(answer_of == largest, 0.0, -torch.inf)
        best[:, largest], best[:, -1] = gains.add_(others).amax(1), posterior @ policy.gains.weights
        return best, posterior @ self._rows.T

    def solve(self, goals: Mapping[int, Goal], budget: Goal | None = None) -> np.ndarray | None:
        """Find a small multiplier for each term so that the goals are met together, or None.

        Args:
            goals: For some of the rules, by their number.
            budget: If given, images may go to review, as far as this allows.
        """
        found, base = np.zeros(len(self._terms)), self._gains.copy()
        unmet = self._unmet(base[:-1], goals)
        if not unmet:
            return found
        for number in unmet:
            found[len(self.rules) + number] = _COUNTERPART * self._pooling[number]
        if budget is None:
            base[-1] = -np.inf
        else:
            goals = {**goals, len(found) - 1: budget}
        for stretch in _STRETCH:
            found[list(goals)] *= stretch
            gains = self._with(base, found)
            for number, goal in goals.items():
                if found[number]:
                    # Subtracting a large multiplier again would leave only its rounding error.
                    found[number] = 0
                    gains = self._with(base, found)
                term = self._terms[number]
                multiplier = _least_multiplier(gains, term, self._tallies[number], goal)
                if multiplier is None:
                    return None
                found[number] = multiplier
                gains[term.answers] += multiplier * term.slope
            if not self._unmet(gains, goals):
                return found
        return None

    def _unmet(self, gains: np.ndarray, goals: Mapping[int, Goal]) -> list[int]:
        chosen = gains.argmax(0)
        within = {number: self._terms[number].answers[chosen] for number in goals}
        return [n for n, goal in goals.items() if not goal.is_met(self.totals(n, within[n]))]

    def _with(self, base: np.ndarray, found: np.ndarray) -> np.ndarray:
        gains = base.copy()
        for number in np.flatnonzero(found):
            gains[self._terms[number].answers] += found[number] * self._terms[number].slope
        return gains

    def totals(self, number: int, within: np.ndarray) -> np.ndarray:
        """A rule's summed tallies, from whether each image's answer counts as in its set."""
        return self._tallies[number].totals(within)

    def multipliers(self, found: np.ndarray, reviewing: bool) -> Multipliers:
        """What :meth:`solve` found, in the form that a policy applies."""
        used = torch.from_numpy(found > 0)
        rows = self._rows[used].T * torch.from_numpy(found)[used].float()
        review = self._review[used].float() if reviewing else None
        return Multipliers(rows, self._columns[used], review)


def _least_multiplier(
    gains: np.ndarray, term: _Term, tallies: _Tallies, goal: Goal
) -> float | None:
    """Each image moves in or out of the term's answers at one multiplier, so a sort finds it."""
    lead = gains[term.answers].max(0) - gains[~term.answers].max(0)
    within = lead > 0
    moves = np.flatnonzero(np.where(within, term.slope < 0, term.slope > 0))
    changes = (tallies.inside[moves] - tallies.outside[moves]) * np.sign(term.slope[moves, None])
    return goal.least_step(tallies.totals(within), -lead[moves] / term.slope[moves], changes)
