"""The last step of training: fitting the Steerer to images that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.names_file import Names, other_names
from mmpretrain_ipe.preference.scenarios import SCENARIOS, Scenario
from mmpretrain_ipe.steering.familiarity import Familiarity
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.steerer import Steerer

# The held-out features, and their logits, stay under this many numbers: 64 MB in model.pth.
_MOST_VALUES = 2**25


def new_steerer(
    model: IPEClassifier, reader: str | Path | None = None, names: Names | None = None
) -> Steerer:
    """A Steerer for a network, before calibration."""
    return Steerer(other_names(names, model.classes), model.class_counts, reader, head=model)


def held_out(
    model: IPEClassifier, features: Tensor, labels: Tensor, groups: Tensor | None = None
) -> Labelled:
    """Images that a network was not trained on, as ``model.pth`` keeps them."""
    numbers = torch.arange(len(labels)) if groups is None else groups
    return Labelled(model, features.half(), labels, numbers)


def calibrate(
    steerer: Steerer,
    labelled: Labelled | None,
    familiarity: Familiarity | None = None,
    scenarios: Sequence[Scenario] = SCENARIOS,
    /,
    temperature: bool = True,
    class_bias: bool = True,
    anchors: bool = True,
    top_k: int = 10,
) -> None:
    """Fit a network's Steerer to held-out images or out-of-fold scores, if there are any.

    Args:
        temperature: Whether to fit a temperature.
        class_bias: Whether to fit a bias for each class. Without, and without a preference, the
            labels are the network's own, as a comparison of methods needs.
        anchors: Whether to search for anchors. Without, sentences keep their canonical vectors.
        top_k: Anchors for each scenario.
    """
    steerer.keep_prior = not class_bias
    if labelled:
        steerer.fit_labelled(labelled, temperature=temperature, class_bias=class_bias)
        width = max(labelled.inputs[0].numel(), len(steerer.classes))
        labelled = labelled.at_most(_MOST_VALUES // width)
    steerer.adopt(replace(steerer.fitted, labelled=labelled or None, familiarity=familiarity))
    if anchors:
        steerer.search_anchors(scenarios, top_k)
