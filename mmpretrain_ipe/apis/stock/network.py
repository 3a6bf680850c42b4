"""From a plain MMPretrain config and its checkpoint to a network that a Steerer takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmpretrain_ipe.engine.assembly import build_classifier, without_starting_weights
from mmpretrain_ipe.engine.checkpoint import load_plain_data
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.classifier import IPEClassifier

_CIFAR_SIZE = 32
# What only training needs, and might download or refuse to be built without its data.
_FOR_TRAINING = ("train_cfg", "data_preprocessor")


def read_weights(path: Path) -> tuple[dict[str, torch.Tensor], Sequence[str] | None]:
    """Give a checkpoint's weights, and its class names if it has them. Nothing in it is run."""
    if not path.is_file():
        raise UserError(f"there is no checkpoint at {path}. Give the one that training left.")
    if not isinstance(checkpoint := load_plain_data(path), dict):
        raise UserError(f"{path} holds no weights by name. Use another checkpoint.")
    weights, meta = checkpoint.get("state_dict", checkpoint), checkpoint.get("meta") or {}
    if "format_version" in checkpoint:
        raise UserError(f"{path} is calibrated already. Give it without a config.")
    classes = (meta.get("dataset_meta") or {}).get("classes") or meta.get("CLASSES")
    return {name.removeprefix("module."): value for name, value in weights.items()}, classes


def _test_dataset(config: Config) -> Mapping[str, Any]:
    """The dataset whose pipeline prepares images for prediction."""
    loader = config.get("test_dataloader") or config.get("val_dataloader")
    if not loader or "model" not in config:
        raise UserError(f"{config.filename} lacks a model or a test_dataloader. Add it.")
    return loader["dataset"]


def stored_config(config: Config) -> dict[str, Any]:
    """The config that ``model.pth`` keeps: the same classifier, fed as MMPretrain feeds it."""
    dataset = _test_dataset(config)
    steps = [dict(step) for step in dataset.get("pipeline", ())]
    given = config.model.get("data_preprocessor") or config.get("data_preprocessor") or {}
    to_rgb = bool(given.get("to_rgb", False))
    if not any(step["type"].endswith("LoadImageFromFile") for step in steps):
        # A dataset that holds its pixels gives them as RGB, while files are read as BGR.
        to_rgb, is_cifar = not to_rgb, "CIFAR" in dataset["type"]
        load = dict(type="LoadImage", size=_CIFAR_SIZE) if is_cifar else dict(type="LoadWholeImage")
        steps.insert(0, load)
    classifier = {k: v for k, v in config.to_dict()["model"].items() if k not in _FOR_TRAINING}
    model = dict(
        type="IPEClassifier",
        backbone=dict(type="ClassifierScores", classifier=without_starting_weights(classifier)),
        head=dict(type="ClsHead"),
        data_preprocessor=dict(
            mean=[float(value) for value in given.get("mean") or (0, 0, 0)],
            std=[float(value) for value in given.get("std") or (1, 1, 1)],
            to_rgb=to_rgb,
        ),
    )
    return dict(model=model, test_dataloader=dict(dataset=dict(pipeline=steps)))


def build_network(
    stored: Mapping[str, Any], facts: Mapping[str, Any], weights: Mapping[str, Any], path: Path
) -> IPEClassifier:
    """Build the network in evaluation mode, and load every one of its weights."""
    model = build_classifier(stored["model"], facts)
    advice = "Use the config that it was trained with."
    try:
        missing = model.backbone.classifier.load_state_dict(weights, strict=False).missing_keys
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip().partition(":")[0]
        raise UserError(f"{path} does not fit the config's model: {cause}. {advice}") from error
    if missing:
        raise UserError(f"{path} does not fit the config's model: it lacks {missing[0]}. {advice}")
    return model.eval()
