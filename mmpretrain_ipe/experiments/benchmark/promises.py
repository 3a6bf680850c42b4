"""Whether promises hold on unseen images, over repeated draws of the labelled part."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmpretrain_ipe.apis.steering import fit_to_file
from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.rules import Rule
from mmpretrain_ipe.steering.labelled import as_groups
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.rates import AT_MOST
from mmpretrain_ipe.steering.steerer import Steerer

# Each target asks for these shares of the unsteered model's mistakes to go.
_CUTS = (0.3, 0.6)
_REVIEW_BUDGETS = (0.1, 0.3)
_MISS_COST = 10.0
_SHIFTED_IMAGES = 2000


@dataclass(frozen=True)
class _Images:
    """Scores ``(N, C)`` and labels ``(N,)``, of classes that are called by their index."""

    scores: np.ndarray
    labels: np.ndarray

    def predicted(self, policy: Policy) -> np.ndarray:
        return policy.predict(self.scores).astype(int)

    def accuracy(self, policy: Policy) -> float:
        return 100 * float((self.predicted(policy) == self.labels).mean())

    def rate(self, rule: Rule, policy: Policy) -> float:
        """What a target speaks of, from the labels alone. It is NaN if no image counts."""
        predicted, flagged = self.predicted(policy), policy.needs_review(self.scores)
        members = list(map(int, rule.classes))
        truly, said = np.isin(self.labels, members), np.isin(predicted, members)
        outcomes = {
            "recall": said[truly],
            "precision": truly[said],
            "false_alarms": said[~truly],
            "review": flagged,
            "accuracy": (predicted == self.labels)[~flagged],
        }[rule.kind]
        return float(outcomes.mean()) if len(outcomes) else np.nan


def measure_promises(path: Path, draws: int) -> dict[str, float]:
    """Fit on a random half of a file's groups, judge on the other half, and average the draws."""
    whole, file = fit_to_file(path)
    counts, size = whole.scoring.counts, len(file.labels)
    images = _Images(file.labelled.numpy(), file.labels.numpy())
    groups, classes = as_groups(file.groups, size).numpy(), list(map(str, range(len(counts))))
    rare = [classes[c] for c in counts.argsort(stable=True)[: (len(classes) + 1) // 2].tolist()]
    sets = [rare, [classes[int(counts.argmax())]]]
    unsteered = Steerer(classes, counts).fit(images.scores, images.labels).steer()
    targets = list(_targets(images, unsteered, sets))
    found: dict[str, list[float]] = defaultdict(list)
    for draw in range(draws):
        random = np.random.default_rng(draw)
        known = (random.permutation(groups.max() + 1) % 2 == 0)[groups]
        steerer = Steerer(classes, counts)
        steerer.fit(images.scores[known], images.labels[known], groups[known])
        unseen = _Images(images.scores[~known], images.labels[~known])
        for rule in targets:
            if (held := _holds(steerer, rule, unseen)) is not None:
                found[rule.kind].append(held)
        for name, value in (_costs(steerer, rare, unseen) | _auto(steerer, unseen, random)).items():
            found[name].append(value)
    figures = {}
    for name, values in found.items():
        if isinstance(values[0], bool):
            figures[f"{name}: promises made"] = float(len(values))
            figures[f"{name}: promises that hold (%)"] = 100 * float(np.mean(values))
        else:
            figures[name] = float(np.mean(values))
    return figures


def _targets(images: _Images, unsteered: Policy, sets: list[list[str]]) -> Iterator[Rule]:
    """Targets that the unsteered model misses, since one that it meets anyway shows nothing."""
    right = images.accuracy(unsteered) / 100
    for cut, budget in zip(_CUTS, _REVIEW_BUDGETS, strict=True):
        for kind in ("recall", "precision", "false_alarms"):
            for names in sets:
                rate = images.rate(Rule(kind, tuple(names), 0.5), unsteered)
                value = rate * (1 - cut) if kind in AT_MOST else rate + cut * (1 - rate)
                if 0 < value < 1:
                    yield Rule(kind, tuple(names), value)
        yield Rule("review", value=budget)
        if right < 1:
            yield Rule("accuracy", value=right + cut * (1 - right))


def _holds(steerer: Steerer, rule: Rule, unseen: _Images) -> bool | None:
    """Whether a target holds, or None if it was not promised."""
    try:
        policy = steerer.steer([rule])
    except PreferenceError:
        return None
    if not any("(promised" in line for line in policy.reading):
        return None
    rate = unseen.rate(rule, policy)
    return bool(rate <= rule.number if rule.kind in AT_MOST else rate >= rule.number)


def _costs(steerer: Steerer, rare: list[str], unseen: _Images) -> dict[str, float]:
    """The mean cost if calling one of the rarer half by another name costs ten mistakes."""
    others = tuple(name for name in steerer.classes if name not in rare)
    is_rare = np.isin(steerer.classes, rare)

    def mean_cost(predicted: np.ndarray) -> float:
        missed = is_rare[unseen.labels] & ~is_rare[predicted]
        return float(np.where(missed, _MISS_COST, predicted != unseen.labels).mean())

    steered = steerer.steer([Rule("cost", tuple(rare), _MISS_COST, others)])
    return {
        "mean cost: the model's own labels": mean_cost(unseen.scores.argmax(1)),
        "mean cost: no preference": mean_cost(unseen.predicted(steerer.steer())),
        "mean cost: steered": mean_cost(unseen.predicted(steered)),
    }


def _auto(steerer: Steerer, unseen: _Images, random: np.random.Generator) -> dict[str, float]:
    """Points of accuracy over the labelled images' mix, on a mix drawn from Dirichlet(1)."""
    present = np.bincount(unseen.labels, minlength=len(steerer.classes))
    mix = random.dirichlet(np.ones(len(present))) * (present > 0)
    chances = mix[unseen.labels] / present[unseen.labels]
    rows = random.choice(len(chances), _SHIFTED_IMAGES, p=chances / chances.sum())
    shifted = _Images(unseen.scores[rows], unseen.labels[rows])
    weights = dict(zip(steerer.classes, mix.tolist(), strict=True))
    told = steerer.steer(Preference(class_weights=weights, weights_are_mix=True))
    unaware = steerer.steer([Rule("maximise", value="accuracy")])

    def gain(images: _Images, policy: Policy) -> float:
        return images.accuracy(policy) - images.accuracy(unaware)

    return {
        "shifted mix: gain from the true mix": gain(shifted, told),
        "shifted mix: gain from auto": gain(shifted, steerer.steer("auto", shifted.scores)),
        "same mix: gain from auto": gain(unseen, steerer.steer("auto", unseen.scores)),
    }
