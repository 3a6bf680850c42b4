"""The last step of training: fitting the Steerer to the held-out images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.names_file import Names, other_names
from mmpretrain_ipe.preference.scenarios import SCENARIOS, Scenario
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.steerer import Steerer

# The held-out features, and their logits, stay under this many numbers: 64 MB in model.pth.
_MOST_VALUES = 2**25


def new_steerer(
    model: IPEClassifier, reader: str | Path | None = None, names: Names | None = None
) -> Steerer:
    """A Steerer for a network, before calibration."""
    return Steerer(other_names(names, model.classes), model.class_counts, reader, head=model)


def calibrate(
    steerer: Steerer,
    features: Tensor,
    labels: Tensor,
    scenarios: Sequence[Scenario] = SCENARIOS,
    temperature: bool = True,
    class_bias: bool = True,
    anchors: bool = True,
    top_k: int = 10,
    least_temperature: float = 0.0,
) -> None:
    """Fit a network's Steerer to held-out images, of which there may be none.

    Args:
        features: Shape ``(N, ...)``.
        labels: Shape ``(N,)``.
        temperature: Whether to fit a temperature.
        class_bias: Whether to fit a bias for each class. Without, and without a preference, the
            labels are the network's own, as a comparison of methods needs.
        anchors: Whether to search for anchors. Without, sentences keep their canonical vectors.
        top_k: Anchors for each scenario.
        least_temperature: A floor, for held-out images that may be too easy.
    """
    steerer.keep_prior, fitted = not class_bias, steerer.fitted
    if not len(labels):
        scale = least_temperature or 1.0
        calibration = replace(fitted.calibration, temperature=scale)
        steerer.adopt(replace(fitted, calibration=calibration))
        return
    labelled = Labelled(steerer.scoring.head, features.half(), labels, torch.arange(len(labels)))
    least, most = (least_temperature, torch.inf) if temperature else (1.0, 1.0)
    steerer.fit_labelled(
        labelled, least_temperature=least, most_temperature=most, class_bias=class_bias
    )
    kept = labelled.at_most(_MOST_VALUES // max(features[0].numel(), len(steerer.classes)))
    steerer.adopt(replace(steerer.fitted, labelled=kept))
    if anchors:
        steerer.search_anchors(scenarios, top_k)
