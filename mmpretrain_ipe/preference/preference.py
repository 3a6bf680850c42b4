"""What a user wants from the classifier."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.rules import Rule

Vector = tuple[float, float, float]
UNIFORM: Vector = (1 / 3, 1 / 3, 1 / 3)
GROUPS = ("frequent", "mid-sized", "rare")
_SAME_RATIO = 1.25


@dataclass(frozen=True)
class Preference:
    """Weights for the frequent, mid-sized and rare classes, weights by name, and operating rules.

    Attributes:
        vector: The (head, medium, tail) weights. They are scaled to sum to 1.
        class_weights: Class name to factor. Above 1 favours the class, below 1 discourages it, and
            at 0 it is never predicted.
        recall_targets: Class name to the wanted recall, from 0 to 1. These are the ``recall`` rules
            about one class, and may be given either way.
        text: The sentence that this was read from, if any.
        rules: Targets, costs, shares and the like.
    """

    vector: Vector = UNIFORM
    class_weights: Mapping[str, float] = field(default_factory=dict)
    recall_targets: Mapping[str, float] = field(default_factory=dict)
    text: str | None = None
    rules: Sequence[Rule] = ()

    def __post_init__(self) -> None:
        values = [float(value) for value in self.vector]
        if len(values) != 3 or not all(0 <= v < math.inf for v in values) or not any(values):
            raise PreferenceError(
                f"{','.join(f'{v:g}' for v in values)} is not a preference vector. Give three "
                "numbers for head,medium,tail, none negative and not all zero, such as 1,2,5."
            )
        scaled = [value / max(values) for value in values]
        object.__setattr__(self, "vector", tuple(value / sum(scaled) for value in scaled))
        for name, weight in self.class_weights.items():
            if not 0 <= weight < math.inf:
                raise PreferenceError(f"the weight of {name} is {weight}. Give 0 or more.")
        for name, recall in self.recall_targets.items():
            if not 0 < recall <= 1:
                raise PreferenceError(
                    f"a recall of {recall:.0%} for {name} is impossible. Ask for 1% to 100%."
                )
        recalls = (Rule("recall", (name,), value) for name, value in self.recall_targets.items())
        rules = tuple(dict.fromkeys([*self.rules, *recalls]))
        single = [rule for rule in rules if rule.kind == "recall" and len(rule.classes) == 1]
        object.__setattr__(self, "rules", rules)
        object.__setattr__(self, "recall_targets", {r.classes[0]: r.number for r in single})

    @property
    def tilts(self) -> bool:
        """Whether the vector favours some of the three groups over the others."""
        return max(self.vector) > min(self.vector) * _SAME_RATIO

    def describe(self) -> str:
        """Say in plain words what this preference does."""
        top = max(self.vector)
        if not self.tilts:
            groups = "treat frequent and rare classes alike"
        else:
            favoured = [
                g for g, v in zip(GROUPS, self.vector, strict=True) if v * _SAME_RATIO > top
            ]
            groups = f"favour the {' and '.join(favoured)} classes"
        head, medium, tail = self.vector
        parts = [f"{groups} (head {head:.2f}, medium {medium:.2f}, tail {tail:.2f})"]
        factors = {n: w for n, w in self.class_weights.items() if n not in self.recall_targets}
        for verb, named in (
            ("favour", [f"{name} (x{w:.3g})" for name, w in factors.items() if w > 1]),
            ("discourage", [f"{name} (x{w:.3g})" for name, w in factors.items() if w < 1]),
            ("reach", [f"{r:.0%} recall on {name}" for name, r in self.recall_targets.items()]),
        ):
            if named:
                more = f" and {len(named) - 12} more" if len(named) > 12 else ""
                parts.append(f"{verb} {', '.join(named[:12])}{more}")
        return "; ".join(parts)
