"""Solving "at least 90% recall on wolf" on held-out images."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.groups import class_recall

_ROUNDS = 20
_NUDGE = 1e-3
# A target is out of reach if the other classes keep less than this share of their recall.
_LEAST_KEPT = 0.5


def images_needed(target: float) -> int:
    """The fewest held-out images with which a recall below 1 can be promised."""
    return math.ceil(target / (1 - target) - 1e-9)


def solve_recall_targets(
    logits: Tensor, labels: Tensor, targets: Mapping[str, float], classes: Sequence[str]
) -> tuple[Tensor, list[str]]:
    """Raise the named classes just enough that new images are expected to meet the targets.

    A class that catches ``k`` of its ``n`` held-out images by the smallest possible margin has a
    recall distributed as Beta(k, n + 1 - k) on new images. So ``k`` is the least with a mean of
    ``k / (n + 1)`` at or above the target, and that distribution gives the stated margin.

    Args:
        logits: Held-out logits under the rest of the preference, shape ``(N, C)``.
        labels: Their labels, shape ``(N,)``.

    Returns:
        The bias to add, shape ``(C,)``, and a line about each target.
    """
    from scipy.stats import beta

    wanted = {classes.index(name): target for name, target in targets.items()}
    sizes = {label: int((labels == label).sum()) for label in wanted}
    catch = {label: _must_catch(classes[label], t, sizes[label]) for label, t in wanted.items()}
    bias = _smallest_bias(logits, labels, catch)
    others = torch.ones(len(classes), dtype=torch.bool)
    others[list(wanted)] = False
    before, after = (
        float(class_recall(scores.argmax(1), labels, len(classes))[others].nanmean())
        for scores in (logits, logits if bias is None else logits + bias)
    )
    if bias is None or after < _LEAST_KEPT * before:
        cause = (
            "the model confuses these classes with each other"
            if bias is None
            else f"recall on the other classes would fall from {before:.0%} to {after:.0%}"
        )
        raise PreferenceError(
            f"the recall target for {', '.join(targets)} is out of reach: {cause}. "
            "Ask for less, or train with more images."
        )
    notes = []
    for label, k in catch.items():
        least = beta.ppf(0.025, k, sizes[label] + 1 - k)
        notes.append(
            f"{classes[label]}: expect {wanted[label]:.0%} recall or more. With {sizes[label]} "
            f"held-out images the margin is {math.ceil(100 * (wanted[label] - least))} points "
            "(97.5% one-sided)."
        )
    return bias, notes


def _must_catch(name: str, target: float, size: int) -> int:
    if target == 1:
        raise PreferenceError(
            f"100% recall on {name} is out of reach: no number of images can promise it. Ask for "
            f'less, or say "never miss {name}".'
        )
    if size < images_needed(target):
        raise PreferenceError(
            f"too few held-out images of {name} to tell: {target:.0%} recall needs "
            f'{images_needed(target)}, and the model has {size}. Say "never miss {name}" instead.'
        )
    return math.ceil((size + 1) * target - 1e-9)


def _smallest_bias(logits: Tensor, labels: Tensor, catch: Mapping[int, int]) -> Tensor | None:
    """Raise each class in turn until all catch enough; None if they keep outbidding each other."""
    bias = torch.zeros(logits.shape[1])
    for _ in range(_ROUNDS):
        settled = True
        for label, k in catch.items():
            scores = logits[labels == label] + bias
            own = scores[:, label].clone()
            scores[:, label] = -torch.inf
            shortfall = (scores.amax(1) - own).kthvalue(k).values
            if shortfall >= 0:
                bias[label] += shortfall + _NUDGE
                settled = False
        if settled:
            return bias
    return None
