"""The class mix that is expected of the images to come."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.rules import Rule

# Shares that people round, as in 33, 33 and 33, may miss their sum by this much.
_ROUNDING = 0.015
_ROUNDS = 500


def class_mask(names: Sequence[str], places: Mapping[str, int]) -> Tensor:
    """True for the named classes, shape ``(C,)``."""
    mask = torch.zeros(len(places), dtype=torch.bool)
    mask[[places[name] for name in names]] = True
    return mask


def labelled_mix(labels: Tensor, train_counts: Tensor) -> Tensor:
    """Each class's share of the labels, shape ``(C,)``, or equal shares if there are none.

    A class without labels is as common as the classes next to it in training count.
    """
    found = labels.bincount(minlength=len(train_counts)).double().numpy()
    present, counts = found > 0, train_counts.numpy()
    if not present.any():
        return torch.full((len(found),), 1 / len(found), dtype=torch.float64)
    levels, level = np.unique(counts[present], return_inverse=True)
    typical = np.bincount(level, found[present]) / np.bincount(level)
    guess = np.interp(counts, levels, typical) * np.minimum(1, counts.clip(0.5) / max(levels[0], 1))
    mix = np.where(present, found, guess)
    return torch.from_numpy(mix / mix.sum())


def with_shares(mix: Tensor, rules: Sequence[Rule], places: Mapping[str, int]) -> Tensor:
    """Give each ``share`` rule's set its share, and change the mix ``(C,)`` as little as can be."""
    shares = [rule for rule in rules if rule.kind == "share"]
    if not shares:
        return mix
    masks = np.stack([class_mask(rule.classes, places).numpy() for rule in shares])
    wanted, found = np.array([rule.number for rule in shares]), mix.numpy().copy()
    # Iterative proportional fitting, which also suits sets that overlap.
    for _ in range(_ROUNDS):
        for mask, share in zip(masks, wanted, strict=True):
            inside, outside = found[mask].sum(), found[~mask].sum()
            found *= np.where(mask, share / (inside or 1), (1 - share) / (outside or 1))
        if not found.any():
            break
        found /= found.sum()
        if np.allclose(found @ masks.T, wanted, rtol=1e-6, atol=0):
            break
    gaps = np.abs(found @ masks.T - wanted)
    if not found.any() or (gaps > np.minimum(_ROUNDING, wanted / 10)).any():
        raise PreferenceError(
            f"these shares cannot all hold: {'; '.join(rule.describe() for rule in shares[:4])}. "
            "Make the shares of all classes add up to 100%."
        )
    return torch.from_numpy(found)
