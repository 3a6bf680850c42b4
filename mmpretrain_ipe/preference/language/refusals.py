"""The wording of refusals. Each quotes the part that cannot be read, and says what would work."""

from collections.abc import Iterable, Sequence

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.names import ClassNames
from mmpretrain_ipe.preference.language.sentence import printable

#: For each kind of wish, a wording that the shipped reader understands.
WORDINGS = {
    "recall": "catch at least 90% of {a}",
    "miss": "miss at most 5% of {a}",
    "precision": "at least 90% of what is labelled {a} must be {a}",
    "false_alarms": "at most 5% of the other images may be labelled {a}",
    "share": "{a} will be 5% of the images",
    "cost": "labelling {a} as {b} costs 10 ordinary mistakes",
    "weight": "{a} is 3 times as important as {b}",
    "merge": "treat {a} and {b} as one class",
    "review": "send at most 10% of the images to a person",
    "accuracy": "at least 98% of the automatic labels must be right",
    "up": "never miss {a}",
    "down": "fewer false alarms for {a}",
    "absent": "{a} never occurs here",
    "maximise_accuracy": "maximise overall accuracy",
    "maximise_balanced": "maximise balanced accuracy",
    "maximise_macro_f1": "maximise macro F1",
    "head": "favour the frequent classes",
    "medium": "favour the mid-sized classes",
    "tail": "favour the rare classes",
    "balanced": "treat all classes equally",
}
# Advice for one direction alone could be the opposite of what was meant, so these come in sets.
_RELATED = (
    ("up", "down", "keep"),
    ("recall", "precision", "false_alarms", "miss", "wrong", "specificity", "confusion"),
    ("review", "accuracy", "automate", "error"),
    ("cost", "mixup", "cost_up", "cost_down", "cost_free"),
    ("weight", "above", "equal"),
    ("merge", "whole"),
    ("up", "down", "absent", "only"),
    ("maximise_accuracy", "maximise_balanced", "maximise_macro_f1"),
    ("head", "tail", "groups", "ratio"),
)
_MOST_OFFERED = 4
_MOST_QUOTED = 120
KINDS_OF_WISH = (
    "A wish can favour or discourage classes, or set a recall, a precision, a false alarm rate, a "
    "cost, a share, a merge, a share for review or a score to maximise."
)


def quote(text: str) -> str:
    """Put a part of the user's text in quotes, on one line."""
    text = printable(text)
    return f'"{text}"' if len(text) <= _MOST_QUOTED else f'"{text[: _MOST_QUOTED - 3]}..."'


def advice(labels: Iterable[str], names: Sequence[str] = ()) -> str:
    """Offer wordings for the kinds of wish that were in question, about the user's own names."""
    kinds = [kind for label in labels for kind in _related(label) if kind in WORDINGS]
    a, b = [*(printable(name) for name in names), "X", "Y"][:2]
    offered = [f'"{WORDINGS[kind].format(a=a, b=b)}"' for kind in dict.fromkeys(kinds)]
    *others, last = offered[:_MOST_OFFERED] or [""]
    return (
        f"Say it as in {', '.join(others)}{' or ' * bool(others)}{last}." if last else KINDS_OF_WISH
    )


def _related(label: str) -> tuple[str, ...]:
    return next((kinds[:3] for kinds in _RELATED if label in kinds), (label,))


def unknown_name(typed: str, names: ClassNames) -> PreferenceError:
    """Refuse a name that is neither a class nor a known group."""
    if not names.classes:
        return PreferenceError(
            f"{quote(typed)} reads as a class, but no class names were given. Pass the model's "
            "classes, or speak of the frequent or the rare classes."
        )
    return PreferenceError(
        f"the model has no class {quote(typed)}. Closest: "
        f"{', '.join(map(printable, names.closest(typed)))}. If it is a group or another name, "
        f"list its classes after it, as in {quote(f'{typed} (X, Y and Z)')}, or give it in --names."
    )
