"""The findings in plain words, and in images where a percentage would hide their number."""

from typing import NamedTuple

import torch

from mmpretrain_ipe.visualization.findings import Findings, Outcome, confused_pairs

_WEAKEST = 3


class Point(NamedTuple):
    """One statement of the summary."""

    headline: str
    detail: str


def summarise(findings: Findings, outcome: Outcome) -> list[Point]:
    """Say how good the model is, how sure that is, where it is weak, and what needs a person."""
    points = [_right(findings, outcome), _found(findings, outcome), _weakest(findings, outcome)]
    return [*points, _review(findings, outcome)]


def describe_trade(findings: Findings, outcome: Outcome) -> str:
    """Count the images that a preference wins and loses against the balanced one."""
    now, before = (
        outcome.is_right(predicted, findings.labels)
        for predicted in (outcome.predicted, findings.balanced.predicted)
    )
    won, lost = int((now & ~before).sum()), int((before & ~now).sum())
    if not won and not lost:
        return "The same images are labelled right as under the balanced preference."
    net = _plural(abs(won - lost), "more mistake" if lost > won else "fewer mistake")
    return (
        f"Against the balanced preference, this corrects {_plural(won, 'label')} and spoils "
        f"{lost:,}: {net if won != lost else 'as many mistakes'} in all."
    )


def _right(findings: Findings, outcome: Outcome) -> Point:
    total, right = len(findings.labels), int((outcome.predicted == findings.labels).sum())
    merged = int(outcome.is_right(outcome.predicted, findings.labels).sum()) - right
    detail = f"{total - right:,} {'is' if total - right == 1 else 'are'} wrong"
    detail += f", {merged:,} of them only within merged classes." if merged else "."
    low, high = outcome.intervals["top1"]
    return Point(
        f"{right:,} of {_plural(total, 'image')} labelled right",
        f"{detail} Of new images like these, expect {low:.0f} to {high:.0f}% right. These ranges "
        "are 95% intervals.",
    )


def _found(findings: Findings, outcome: Outcome) -> Point:
    low, high = outcome.intervals["balanced"]
    detail = f"Likely {low:.0f} to {high:.0f}%. A rare class counts as much as a frequent one."
    if folds := findings.cross_validated:
        value, low, high = (folds[f"cv/balanced{end}"] for end in ("", "_low", "_high"))
        detail += (
            f" Cross-validation on {folds['cv/images']:,} training images gave {value:.0f}% "
            f"({low:.0f} to {high:.0f}), without a preference."
        )
    return Point(f"{outcome.scores['balanced']:.0f}% of the average class found", detail)


def _weakest(findings: Findings, outcome: Outcome) -> Point:
    labels, tested, names = findings.labels, findings.test_counts, findings.classes
    wrong = ~outcome.is_right(outcome.predicted, labels)
    missed = labels[wrong].bincount(minlength=len(names))
    if not missed.any():
        return Point("No class is missed", "Every image is labelled right.")
    # Of equal shares, the one that rests on more images comes first.
    order = missed.argsort(descending=True, stable=True)
    order = order[(missed / tested.clamp(min=1))[order].argsort(descending=True, stable=True)]
    worst, *others = order[missed[order] > 0][:_WEAKEST].tolist()
    own = wrong & (labels == worst)
    ((_, taken, _),) = confused_pairs(outcome.predicted[own], labels[own], 1)

    def found(label: int) -> str:
        return f"{tested[label] - missed[label]:,} of {tested[label]:,}"

    then = ", ".join(f"{_isolated(names[label])} ({found(label)})" for label in others)
    return Point(
        f"Weakest class: {_isolated(names[worst])}",
        f"{found(worst)} found. It is most often taken for {_isolated(names[taken])}."
        + f" Next: {then}." * bool(others),
    )


def _review(findings: Findings, outcome: Outcome) -> Point:
    wrong = ~outcome.is_right(outcome.predicted, findings.labels)
    flagged = torch.zeros_like(wrong) if outcome.needs_review is None else outcome.needs_review
    detail = ""
    if wrong.any():
        caught = int((flagged & wrong).sum())
        detail = f"That catches {caught:,} of the {_plural(int(wrong.sum()), 'mistake')}."
    if strangers := int(findings.unfamiliar.sum()):
        verb = "is" if strangers == 1 else "are"
        detail += f" {strangers:,} {verb} unfamiliar: unlike any training image."
    if findings.suspects:
        detail += f" {_plural(len(findings.suspects), 'training label')} may be worth a check."
    return Point(f"{_plural(int(flagged.sum()), 'image')} sent to review", detail.strip())


def _plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _isolated(name: str) -> str:
    """Quote a name, and keep a right-to-left one from turning the numbers beside it around."""
    return f"“{name}”" if name.isascii() else f"“\u2068{name}\u2069”"
