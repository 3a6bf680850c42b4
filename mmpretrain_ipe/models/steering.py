"""Applying a user's preference to one trained model."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.models.classifier import BALANCED, IPEClassifier, Steering
from mmpretrain_ipe.preference.anchors import apply_correction
from mmpretrain_ipe.preference.estimation import estimate_vector
from mmpretrain_ipe.preference.language import is_canonical
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.preview import expected_change
from mmpretrain_ipe.preference.reading import Request, is_auto, read_preference
from mmpretrain_ipe.preference.recall_targets import solve_recall_targets

# Images x classes from which "auto" estimates its two numbers; more would add nothing.
_AUTO_CELLS = 2**25


def steer(
    model: IPEClassifier,
    request: Request | None,
    unlabelled: Tensor | None = None,
    reader: str | Path | None = None,
) -> Steering:
    """Read a preference, put it into the model's terms, and explain it.

    Args:
        request: Anything that ``read_preference`` takes, ``"auto"``, or None for balanced.
        unlabelled: Features of the images to classify, which ``"auto"`` needs.
        reader: A retrained sentence reader.
    """
    if request is None:
        return BALANCED
    if is_auto(request) and unlabelled is not None:
        preference = _estimate(model, unlabelled)
        source = f"estimated from {len(unlabelled)} unlabelled images"
    else:
        preference = read_preference(request, model.classes, reader)
        source = f'"{preference.text}" read as' if preference.text else "given"
    lines = [f"Preference {source}: {preference.describe()}"]
    if preference.tilts and len(model.class_counts.unique()) == 1:
        lines.append(
            "No class is frequent or rare here: all had the same number of training images. "
            "Name the classes that matter instead."
        )
    steering = to_steering(model, preference, reader)
    features, labels = model.calibration.held_out_features, model.calibration.held_out_labels
    if preference.recall_targets:
        if not len(labels):
            raise PreferenceError(
                "a recall target needs held-out images, and this model has none. "
                f'Say "never miss {next(iter(preference.recall_targets))}" instead.'
            )
        bias, notes = solve_recall_targets(
            model.logits(features, steering), labels, preference.recall_targets, model.classes
        )
        steering = replace(steering, class_bias=steering.class_bias + bias)
        lines += notes
    if len(labels):
        names = {*preference.class_weights, *preference.recall_targets}
        named = [label for label, name in enumerate(model.classes) if name in names]
        predicted = model.labels(features, [BALANCED, steering])
        lines += expected_change(predicted, labels, model.class_counts, model.classes, named)
    return replace(steering, explanation=tuple(lines))


def to_steering(
    model: IPEClassifier, preference: Preference, reader: str | Path | None = None
) -> Steering:
    """Correct a sentence's vector for this model, and turn class weights into a bias."""
    index = {name: label for label, name in enumerate(model.classes)}
    if unknown := {*preference.class_weights, *preference.recall_targets} - index.keys():
        raise PreferenceError(f"the model has no class {min(unknown)}. Use one of its class names.")
    vector = torch.tensor(preference.vector)
    if preference.text is not None and is_canonical(reader):
        vector = apply_correction(vector, model.calibration.correction)
    weights = {
        n: w for n, w in preference.class_weights.items() if n not in preference.recall_targets
    }
    bias = torch.zeros(len(index))
    logs = torch.tensor(list(weights.values()), dtype=torch.float64).log()
    bias[[index[name] for name in weights]] = logs.float()
    return Steering(vector, bias)


def _estimate(model: IPEClassifier, features: Tensor) -> Preference:
    order = torch.randperm(len(features), generator=torch.Generator().manual_seed(0))
    sample = features[order[: _AUTO_CELLS // len(model.classes)]]
    known, labels = model.calibration.held_out_features, model.calibration.held_out_labels
    held_out = (model.logits(known), labels) if len(labels) else None
    vector = estimate_vector(model.logits(sample), model.positions.cpu(), held_out)
    return Preference(tuple(vector.tolist()))
