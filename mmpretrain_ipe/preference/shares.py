"""How much each class weighs in a scenario, and the accuracy that follows."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmpretrain_ipe.preference.scenarios import Scenario


def scenario_shares(scenario: Scenario, train_counts: Tensor, test_counts: Tensor) -> Tensor:
    """Each class's share of a scenario's test set, shape ``(C,)``, 0 for a class with no image.

    The published protocol keeps ``int(n * k ** -t)`` of a class's ``n`` test images, where ``t``
    is its rank scaled from 0 to 1. That rounding is followed wherever the protocol applies: on a
    balanced test set in which no class would be left empty.
    """
    ranks = train_counts.argsort(descending=True, stable=True).argsort().double()
    place = ranks / max(len(ranks) - 1, 1)
    if (train_counts == train_counts[0]).all():
        place = torch.zeros_like(place)
    shares = scenario.slope ** (place if scenario.slope < 1 else place - 1)
    if (test_counts == test_counts[0]).all():
        kept = (test_counts[0] * shares + 1e-9).floor()
        shares = kept if kept.all() else shares
    shares = shares * (test_counts > 0)
    return shares / shares.sum()


def scenario_accuracy(
    recall: Tensor, scenarios: Sequence[Scenario], train_counts: Tensor, test_counts: Tensor
) -> Tensor:
    """Weigh recalls of shape ``(..., C)`` by each scenario's shares, giving ``(..., S)``."""
    shares = torch.stack([scenario_shares(s, train_counts, test_counts) for s in scenarios])
    return recall.nan_to_num() @ shares.T
