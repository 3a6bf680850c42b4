"""Meeting all of a preference's targets: with a promise, else on average, else not at all."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch
from scipy.special import expit, logit

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.rules import TARGETS, Rule, join_names
from mmpretrain_ipe.steering.familiarity import FALSE_FLAGS
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.mix import class_mask
from mmpretrain_ipe.steering.planning import objective
from mmpretrain_ipe.steering.policy import Policy, Review
from mmpretrain_ipe.steering.rates import AIMS, AT_MOST, Goal, wanted_rate
from mmpretrain_ipe.steering.review import Trial
from mmpretrain_ipe.steering.targets import SET_TARGETS, TargetSearch

MAX_TARGETS = 200
# With more targets than this, a refusal does not look for the two that are to blame.
_MOST_PAIRED = 6
_WIDEST_EASING = 8.0  # in log odds


@dataclass(frozen=True)
class Solution:
    """A policy that meets the targets, its answers for the labelled images, and their tallies."""

    policy: Policy
    trial: Trial
    totals: dict[Rule, np.ndarray]


def solve(policy: Policy, labelled: Labelled) -> Solution:
    """Add to a policy what its preference's targets need."""
    rules = [rule for rule in policy.preference.rules if rule.kind in TARGETS]
    if len(rules) > MAX_TARGETS:
        raise PreferenceError(
            f"there are {len(rules):,} targets, and the limit is {MAX_TARGETS}. Pool some classes."
        )
    for rule in rules:
        _check(rule, policy, labelled)
    budget, accuracy = (
        max((rule for rule in rules if rule.kind == kind), key=wanted_rate, default=None)
        for kind in ("review", "accuracy")
    )
    search = None
    if for_sets := [rule for rule in rules if rule.kind in SET_TARGETS]:
        search = TargetSearch(policy, for_sets, labelled, [_pools(r, policy) for r in for_sets])
        policy = _with_multipliers(policy, search, budget)
    if budget or accuracy:
        by_cost = not accuracy and any(rule.kind == "cost" for rule in policy.preference.rules)
        policy = replace(policy, review=Review(math.inf, by_cost))
    trial = Trial.run(policy, labelled)
    if budget and not _affords_strangers(budget, trial):
        policy = replace(policy, review=replace(policy.review, strangers=False))
        trial = Trial.run(policy, labelled)
    corrected = trial.needs_review & bool(
        policy.multipliers and policy.multipliers.review is not None
    )
    totals = {}
    for number, rule in enumerate(for_sets):
        within = class_mask(rule.classes, policy.scoring.places).numpy()[trial.labels]
        within = within | corrected if rule.kind == "recall" else within & ~corrected
        totals[rule] = search.totals(number, within)  # type: ignore[union-attr]
    if budget or accuracy:
        limit = _review_limit(trial, budget, accuracy)
        policy = replace(policy, review=replace(policy.review, limit=limit))
        trial = replace(trial, needs_review=trial.needs_review | (trial.risk > limit))
    totals |= {rule: trial.totals(rule.kind) for rule in rules if rule.kind not in SET_TARGETS}
    return Solution(policy, trial, totals)


def _affords_strangers(budget: Rule, trial: Trial) -> bool:
    """Whether a review budget has room for the ordinary images that are flagged as unfamiliar."""
    others = replace(trial, needs_review=trial.needs_review & ~trial.strangers)
    goals = (Goal.of(budget, aim) for aim in AIMS[1:])
    return budget.number > FALSE_FLAGS and all(
        goal.is_met(trial.totals("review")) or not goal.is_met(others.totals("review"))
        for goal in goals
    )


def _pools(rule: Rule, policy: Policy) -> bool:
    """Whether a target is met with the fewest false alarms, or the fewest misses, of its set.

    Balanced weights would draw that boundary by the rarest classes on either side of it. Recall on
    one class only raises that class's weight, and an objective that was asked for stays.
    """
    asked = any(other.kind == "maximise" for other in policy.preference.rules)
    if asked or objective(policy.preference) != "balanced":
        return False
    return rule.kind != "recall" or len(rule.classes) > 1


def _check(rule: Rule, policy: Policy, labelled: Labelled) -> None:
    names = join_names(rule.classes)
    if wanted_rate(rule) == 1 and rule.kind != "review":
        wish = f', or say "never miss {names}"' if rule.kind == "recall" else ""
        raise PreferenceError(
            f"this target is out of reach, since no number of images can promise it: "
            f"{rule.describe()}. Allow some mistakes{wish}."
        )
    if rule.kind not in SET_TARGETS:
        return
    mask = class_mask(rule.classes, policy.scoring.places)
    given = policy.gains.barred == 0
    if rule.kind != "false_alarms" and not given[mask].any():
        raise PreferenceError(
            f"these rules contradict each other: {names} is never predicted, since its weight or "
            f"share is 0; {rule.describe()}. Keep one."
        )
    if not given[~mask].any():
        raise PreferenceError(
            f"this target pools every class, so it says nothing: {rule.describe()}. Give a target "
            "for each class, or one for accuracy."
        )
    counted = mask if rule.kind != "false_alarms" else ~mask
    if not (counted & (policy.mix > 0))[labelled.labels].any():
        raise PreferenceError(
            f"too few held-out images to tell: none counts toward this target: {rule.describe()}. "
            "Add labelled images, or give a wish without a number."
        )


def _with_multipliers(policy: Policy, search: TargetSearch, budget: Rule | None) -> Policy:
    """Prefer labels that meet the targets alone to labels that need a person's help."""
    # A target with too few images for a promise must not take the others' promises away.
    best = [
        next((aim for aim in AIMS if search.solve({number: Goal.of(rule, aim)}) is not None), 0.0)
        for number, rule in enumerate(search.rules)
    ]
    helps = [None, budget] if budget and budget.value else [None]
    attempts = [(aim, help_) for help_ in helps for aim in AIMS[:-1]]
    for aim, help_ in [*attempts, *((0.0, help_) for help_ in helps)]:
        goals = {n: Goal.of(rule, min(aim, best[n])) for n, rule in enumerate(search.rules)}
        found = search.solve(goals, None if help_ is None else Goal.of(help_, aim))
        if found is not None:
            return _apply(policy, search, found, help_ is not None)
    raise _refusal_of_sets(search, helps[-1])


def _apply(policy: Policy, search: TargetSearch, found: np.ndarray, reviewing: bool) -> Policy:
    if not found.any() and not reviewing:
        return policy
    single = all(rule.kind == "recall" and len(rule.classes) == 1 for rule in search.rules)
    multipliers = search.multipliers(found, reviewing)
    if policy.bias is None or reviewing or not single:
        return replace(policy, bias=None, multipliers=multipliers)
    # Recall on single classes only raises their weights.
    added = (multipliers.rows * multipliers.columns.T).sum(1)
    raised = torch.where(added > 0, added / policy.gains.weights, 0.0).log1p()
    return replace(policy, bias=policy.bias + raised)


def _review_limit(trial: Trial, budget: Rule | None, accuracy: Rule | None) -> float:
    if accuracy is None:
        limits = (trial.limit_for_budget(Goal.of(budget, aim)) for aim in AIMS)  # type: ignore[arg-type]
        return next((limit for limit in limits if limit is not None), math.inf)

    def limit_for(rules: Sequence[Rule], aim: float) -> float | None:
        limit = trial.limit_for_accuracy(Goal.of(rules[0], aim))
        if limit is None or len(rules) == 1:
            return limit
        totals = trial.totals("review", limit)
        nobody = totals[0] >= totals[1]
        return limit if nobody or Goal.of(rules[1], aim).is_met(totals) else None

    rules = [accuracy, budget] if budget else [accuracy]
    for aim in AIMS:
        if (limit := limit_for(rules, aim)) is not None:
            return limit
    raise _refusal(rules, lambda eased: limit_for(eased, 0.0) is not None)


def _refusal_of_sets(search: TargetSearch, budget: Rule | None) -> PreferenceError:
    """Blame one target or two, if that is enough."""
    allowed = budget and Goal.of(budget, 0.0)

    def can_hold(numbers: Sequence[int], rules: Sequence[Rule]) -> bool:
        goals = {n: Goal.of(rule, 0.0) for n, rule in zip(numbers, rules, strict=True)}
        return search.solve(goals) is not None or bool(
            allowed and search.solve(goals, allowed) is not None
        )

    everyone = tuple(range(len(search.rules)))
    sizes = (1, 2) if len(everyone) <= _MOST_PAIRED else (1,)
    few = (numbers for size in sizes for numbers in combinations(everyone, size))
    blamed = next((n for n in few if not can_hold(n, [search.rules[i] for i in n])), everyone)
    return _refusal([search.rules[n] for n in blamed], lambda eased: can_hold(blamed, eased))


def _refusal(rules: Sequence[Rule], can_hold: Callable[[Sequence[Rule]], bool]) -> PreferenceError:
    """Ease all the targets alike, by bisection, until they can hold."""

    def eased(amount: float) -> list[Rule]:
        return [_eased(rule, amount) for rule in rules]

    low, high = 0.0, _WIDEST_EASING
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (low, middle) if can_hold(eased(middle)) else (middle, high)
    cause = "this target is out of reach" if len(rules) == 1 else "these targets exclude each other"
    asked, nearest = ("; ".join(r.describe() for r in some[:4]) for some in (rules, eased(high)))
    if high == _WIDEST_EASING:
        return PreferenceError(f"{cause}: {asked}. Ask for less, or add labelled images.")
    return PreferenceError(f"{cause}: {asked}. The nearest that can be had: {nearest}.")


def _eased(rule: Rule, amount: float) -> Rule:
    """Lower a target by ``amount`` in log odds, to a figure that can be typed."""
    rate = float(expit(logit(min(wanted_rate(rule), 0.9999)) - amount))
    rate = math.floor(1000 * rate) / 1000
    return replace(rule, value=round(1 - rate, 3) if rule.kind in AT_MOST else rate)
