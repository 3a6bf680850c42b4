"""Operating rules: targets, costs, expected shares and a budget for review."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real

from mmpretrain_ipe.errors import PreferenceError

#: Rules that ask for a rate, and are solved on labelled scores.
TARGETS = ("recall", "precision", "false_alarms", "review", "accuracy")
KINDS = (*TARGETS, "cost", "share", "merge", "maximise")
OBJECTIVES = ("accuracy", "balanced", "macro_f1")
_WITHOUT_CLASSES = ("review", "accuracy", "maximise")
_MOST_LISTED = 8
_OBJECTIVE_WORDS = {
    "accuracy": "get as many images right as possible",
    "balanced": "get the most right on average over the classes, however rare a class is",
    "macro_f1": "balance misses and false alarms in every class (macro F1)",
}


@dataclass(frozen=True)
class Rule:
    """One operating rule. Its classes are a pooled set: any label in it counts for any image in it.

    Attributes:
        kind: One of :data:`KINDS`.
        classes: The set's class names. Empty for ``review``, ``accuracy`` and ``maximise``.
        value: A rate from 0 to 1, a cost in ordinary mistakes, or one of :data:`OBJECTIVES`.
            None for ``merge``.
        said: For ``cost``, the wrong labels that the cost applies to.
    """

    kind: str
    classes: tuple[str, ...] = ()
    value: float | str | None = None
    said: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise PreferenceError(f"{self.kind!r} is no kind of rule. Use {', '.join(KINDS)}.")
        object.__setattr__(self, "classes", _distinct(self.classes))
        object.__setattr__(self, "said", _distinct(self.said))
        self._check_classes()
        self._check_value()

    def _check_classes(self) -> None:
        rule = f"the {self.kind} rule"
        if self.kind in _WITHOUT_CLASSES and self.classes:
            raise PreferenceError(f"{rule} is about all images. Remove its classes.")
        if self.kind not in _WITHOUT_CLASSES and not self.classes:
            raise PreferenceError(f"{rule} names no class. Give its classes.")
        if self.kind == "merge" and len(self.classes) < 2:
            raise PreferenceError(f"{rule} names only {self.classes[0]}. Give two or more classes.")
        if self.kind != "cost" and self.said:
            raise PreferenceError(f"{rule} has said, which only a cost rule takes. Remove it.")
        if self.kind == "cost" and (not self.said or len({*self.classes, *self.said}) < 2):
            raise PreferenceError(f"{rule} names no mistake. Give the wrong labels as said.")

    def _check_value(self) -> None:
        rule, value = f"the {self.kind} rule", self.value
        if self.kind == "merge":
            if value is not None:
                raise PreferenceError(f"{rule} takes no value. Remove it.")
        elif self.kind == "maximise":
            if value not in OBJECTIVES:
                raise PreferenceError(f"{rule} has {value!r}. Use {', '.join(OBJECTIVES)}.")
        elif isinstance(value, bool) or not isinstance(value, Real):
            given = "no value" if value is None else f"{value!r} as its value"
            raise PreferenceError(f"{rule} has {given}. Give a number.")
        elif self.kind == "cost" and not 0 <= float(value) < math.inf:
            raise PreferenceError(f"{rule} has {value}. Give a number of 0 or more.")
        elif self.kind != "cost" and not 0 <= float(value) <= 1:
            raise PreferenceError(f"{rule} has {value}. Give a number from 0 to 1, such as 0.95.")
        else:
            object.__setattr__(self, "value", float(value))

    @property
    def number(self) -> float:
        """The value of a rule that has a number."""
        return float(self.value or 0)

    def describe(self) -> str:
        """Say what the rule asks, in words that need no background in machine learning."""
        names, count = join_names(self.classes), f"{100 * self.number:.6g}" if self._is_rate else ""
        match self.kind:
            case "recall":
                return f"of 100 images that are {names}, at least {count} are labelled {self._so}"
            case "precision":
                return f"of 100 images labelled {names}, at least {count} are {self._so}"
            case "false_alarms":
                return (
                    f"of 100 images that are not {names}, at most {count} are labelled {self._so}"
                )
            case "review":
                return f"of 100 images, at most {count} go to a person"
            case "accuracy":
                return f"of 100 images that go to nobody, at least {count} are labelled right"
            case "share":
                if not self.value:
                    return f"no image will be {names}, so none is labelled {self._so}"
                return f"of 100 images to come, {count} are {names}"
            case "merge":
                return f"{join_names(self.classes, 'and')} count as one class"
            case "cost":
                return (
                    f"labelling {names} as {join_names(self.said)} costs {self.number:.6g} "
                    f"ordinary mistake{'s' * (self.number != 1)}"
                )
        return _OBJECTIVE_WORDS[str(self.value)]

    @property
    def _is_rate(self) -> bool:
        return self.kind in (*TARGETS, "share")

    @property
    def _so(self) -> str:
        return self.classes[0] if len(self.classes) == 1 else "one of these"


def join_names(names: Sequence[str], word: str = "or") -> str:
    """Write names as in "a, b or c", and shorten a long list."""
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1:,} more"]
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _distinct(names: Iterable[str] | str | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(map(str, names or ())))
