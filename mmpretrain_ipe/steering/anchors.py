"""The vectors that serve each scenario best on held-out data, and the correction they imply."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from mmpretrain_ipe.preference.groups import class_recall
from mmpretrain_ipe.preference.preference import Vector
from mmpretrain_ipe.preference.prior import centred_log
from mmpretrain_ipe.preference.scenarios import Scenario
from mmpretrain_ipe.preference.shares import scenario_accuracy

Anchors = Mapping[str, Sequence[Vector]]
MIN_IMAGES = 200
# Grid points x images x classes that the search may score. Past it the grid gets coarser.
_BUDGET = 5e9
# With this many held-out images, the correction goes half of the way to the anchors.
_HALF_TRUST = 4000
_TIE_BREAK = 1e-7


def preference_grid(steps: int = 10) -> Tensor:
    """The grid {0, 1/steps, ..., 1}³ without the origin, shape ``(G, 3)``."""
    axis = torch.linspace(0, 1, steps + 1)
    return torch.cartesian_prod(axis, axis, axis)[1:]


def canonical_anchors(scenarios: Sequence[Scenario]) -> Anchors:
    """The anchors of a model without enough held-out data."""
    return {scenario.name: [scenario.vector] for scenario in scenarios}


def search_anchors(
    predict: Callable[[Tensor], Tensor],
    labels: Tensor,
    counts: Tensor,
    scenarios: Sequence[Scenario],
    top_k: int = 10,
) -> Anchors:
    """Find each scenario's ``top_k`` grid vectors by accuracy on held-out images.

    Args:
        predict: Maps vectors ``(G, 3)`` to the labels predicted under each, ``(G, N)``.
        labels: The held-out labels, shape ``(N,)``.
        counts: Training images of each class, shape ``(C,)``.
    """
    cells = len(labels) * len(counts)
    steps = next((s for s in (10, 5, 4, 3) if (s + 1) ** 3 * cells <= _BUDGET), 2)
    grid = preference_grid(steps)
    recall = class_recall(predict(grid), labels, len(counts))
    accuracy = scenario_accuracy(recall, scenarios, counts, labels.bincount(minlength=len(counts)))
    canonical = torch.tensor([scenario.vector for scenario in scenarios])
    # Among equally good vectors, the ones nearest to the canonical vector win.
    accuracy -= _TIE_BREAK * torch.cdist(centred_log(grid), centred_log(canonical))
    best = grid[accuracy.topk(min(top_k, len(grid) // 10), dim=0).indices.T]
    best = best / best.sum(-1, keepdim=True)
    return {s.name: [tuple(v) for v in b.tolist()] for s, b in zip(scenarios, best, strict=True)}


def _tilt(logs: Tensor) -> Tensor:
    """How far log-vectors lean to the head and to the tail, shape ``(..., 2)``."""
    slope = logs[..., 0] - logs[..., 2]
    return torch.stack([slope.clamp(min=0), (-slope).clamp(min=0)], dim=-1)


def fit_correction(anchors: Anchors, scenarios: Sequence[Scenario], num_images: int) -> Tensor:
    """Fit the shift in log r, per unit of tilt, from canonical vectors to anchors.

    The map has no offset, so that a sentence without a tilt leaves the default model as it is.

    Returns:
        Shape ``(2, 3)``, shrunk toward zero as held-out images get few.
    """
    canonical = centred_log(torch.tensor([scenario.vector for scenario in scenarios]))
    found = torch.stack([centred_log(torch.tensor(anchors[s.name])).mean(0) for s in scenarios])
    shift = torch.linalg.pinv(_tilt(canonical)) @ (found - canonical)
    return shift * num_images / (num_images + _HALF_TRUST)


def apply_correction(vector: Tensor, correction: Tensor) -> Tensor:
    """Move a canonical vector ``(3,)`` toward what serves this model best."""
    logs = centred_log(vector)
    return (logs + _tilt(logs) @ correction).softmax(-1)
