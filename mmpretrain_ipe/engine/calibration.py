"""The last step of training: temperature, anchors and their correction, from held-out images."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmpretrain_ipe.models.calibration import Calibration
from mmpretrain_ipe.models.classifier import IPEClassifier, Steering
from mmpretrain_ipe.preference.anchors import (
    MIN_IMAGES,
    canonical_anchors,
    fit_correction,
    search_anchors,
)
from mmpretrain_ipe.preference.groups import place_in_class
from mmpretrain_ipe.preference.scenarios import Scenario
from mmpretrain_ipe.preference.temperature import fit_temperature

# The held-out features, and their logits, stay under this many numbers: 64 MB in model.pth.
_MOST_VALUES = 2**25


def calibrate(
    model: IPEClassifier,
    features: Tensor,
    labels: Tensor,
    scenarios: Sequence[Scenario],
    temperature: bool = True,
    anchors: bool = True,
    top_k: int = 10,
    least_temperature: float = 0.0,
) -> None:
    """Replace the model's calibration with one from these held-out images.

    Args:
        features: Shape ``(N, ...)``.
        labels: Shape ``(N,)``.
        temperature: Whether to fit a temperature.
        anchors: Whether to search for anchors. Without, sentences keep their canonical vectors.
        top_k: Anchors for each scenario.
        least_temperature: A floor, for held-out images that may be too easy. A head may set one.
    """
    kept = _spread_over_classes(
        labels, _MOST_VALUES // max(features[0].numel(), len(model.classes))
    )
    features, labels = features[kept].half(), labels[kept]
    found = model.calibration = Calibration(
        anchors=canonical_anchors(scenarios), held_out_features=features, held_out_labels=labels
    )
    if temperature:
        floors = least_temperature, model.least_temperature or 0.0
        found.temperature = max(fit_temperature(model.logits(features), labels), *floors)
    if anchors and len(labels) >= MIN_IMAGES:
        found.anchors = search_anchors(
            lambda grid: model.labels(features, [Steering(vector) for vector in grid]),
            labels,
            model.class_counts.cpu(),
            scenarios,
            top_k,
        )
        found.correction = fit_correction(found.anchors, scenarios, len(labels))


def _spread_over_classes(labels: Tensor, limit: int) -> Tensor:
    """Indices of up to ``limit`` images: each class's first, then its second, and so on."""
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    turn = place_in_class(labels[shuffled])
    return shuffled[turn.argsort(stable=True)[:limit]].sort().values
