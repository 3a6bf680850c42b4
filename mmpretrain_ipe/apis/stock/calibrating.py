"""Calibrating a plain MMPretrain classifier on held-out images, with no training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import DefaultScope
from torch import Tensor

from mmpretrain_ipe.apis.configs import read_config
from mmpretrain_ipe.apis.scores.classes import read_classes
from mmpretrain_ipe.apis.stock.images import (
    HeldOutFiles,
    MissingImages,
    built_in_classes,
    config_images,
    distinct_names,
    fingerprints_of,
    without_test_images,
)
from mmpretrain_ipe.apis.stock.network import build_network, read_weights, stored_config
from mmpretrain_ipe.datasets.batch import collate
from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.loaders import StreamingLoader
from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.engine import calibration
from mmpretrain_ipe.engine.assembly import prediction_steps
from mmpretrain_ipe.engine.checkpoint import Checkpoint, pack
from mmpretrain_ipe.engine.features import extract
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.names_file import Names
from mmpretrain_ipe.preference.reading import Request
from mmpretrain_ipe.steering.steerer import Steerer
from mmpretrain_ipe.utils.cores import usable_cores
from mmpretrain_ipe.utils.hardware import default_device

_BATCH_SIZE = 64
_HELD_OUT = ("val", "test")
_NO_COUNTS = (
    "The training images are not here, so the held-out ones say which classes are rare. Give the "
    "training counts with --classes."
)


@dataclass(frozen=True)
class Calibrated:
    """A classifier that is ready to be steered and saved.

    Attributes:
        test: The logits ``(N, C)`` and labels ``(N,)`` of images that did not calibrate it, if any.
    """

    network: IPEClassifier
    steerer: Steerer
    config: dict[str, Any]
    seen: np.ndarray
    test: tuple[Tensor, Tensor] | None
    notes: list[str]

    def checkpoint(self) -> Checkpoint:
        """The content of its ``model.pth``."""
        return pack(self.network, self.steerer, self.config, self.seen)


def calibrate_stock(
    config: Path,
    checkpoint: Path,
    data: Path | None = None,
    classes: Path | None = None,
    names: Names | None = None,
    reader: str | Path | None = None,
    preference: Request | None = None,
) -> Calibrated:
    """Run a classifier over held-out images, and fit a Steerer to its logits.

    Args:
        data: Labelled images that it was not trained on. The default is the validation set.
        classes: A list of the classes, with or without their training counts.
        preference: Is only read, so that a bad one stops the run before the long pass.
    """
    loaded, notes = read_config(config), list[str]()
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        stored = stored_config(loaded)
        steps = prediction_steps(stored, config)
        weights, known = read_weights(checkpoint)
        listed, counts = read_classes(classes) if classes else (None, None)
        try:
            train = None if counts else config_images(loaded, "train_dataloader")
        except MissingImages:
            train = None
        val, test = (None if data else config_images(loaded, f"{s}_dataloader") for s in _HELD_OUT)
        named = [images.classes for images in (train, val, test) if images and images.classes]
        in_order = _class_order(known, listed, [*named, built_in_classes(loaded)], checkpoint)
        if data:
            held_out, seen, notes = HeldOutFiles(data).load_held_out(in_order)
            scored = Split()
        elif (first := val or test) is None:
            raise UserError("the config has no labelled held-out images. Give some as --data.")
        else:
            others = test.under(in_order) if test else Split()
            held_out, scored, notes = without_test_images(first.under(in_order), others)
            seen = fingerprints_of(held_out)
        if counts and listed:
            counts = _reordered(counts, listed, in_order)
        else:
            labels = (train.under(in_order) if train else held_out).labels
            counts = np.bincount(labels, minlength=len(in_order)).tolist()
            if train is None:
                notes.append(_NO_COUNTS)
                # These are not the counts that the model learnt, so none is taken out beforehand.
                stored["model"]["head"]["loss"] = dict(type="LogitAdjustedLoss", tau=1.0)
        if absent := sorted(set(range(len(in_order))) - set(held_out.labels.tolist())):
            notes.append(f"No labelled image is of {some([in_order[c] for c in absent])}.")
        size = collate([LongTailDataset(held_out, in_order, steps)[0]])["inputs"].shape[2:]
        facts = dict(classes=in_order, class_counts=counts, input_size=tuple(size))
        network = build_network(stored, facts, weights, checkpoint).to(default_device())
        steerer = calibration.new_steerer(network, reader, names)
        steerer.read(preference)
        groups = torch.from_numpy(held_out.group_numbers())
        labelled = calibration.held_out(network, *_logits(network, held_out, steps), groups)
        calibration.calibrate(steerer, labelled, anchors=False)
        tested = _logits(network, scored, steps) if len(scored) else None
    return Calibrated(network, steerer, stored, seen, tested, notes)


def _class_order(
    known: Sequence[str] | None,
    listed: Sequence[str] | None,
    named: Sequence[Sequence[str]],
    checkpoint: Path,
) -> list[str]:
    """The checkpoint knows the order best. A list with other names renames its classes."""
    if known and listed and not set(map(str, known)) & set(listed):
        known = None
    if not (classes := known or listed or named[0]):
        raise UserError(f"{checkpoint} does not name its classes. List them with --classes.")
    if listed and (odd := set(listed) ^ set(map(str, classes))):
        raise UserError(f"{min(odd)} is in only one of --classes and {checkpoint}. Correct it.")
    return distinct_names(classes)


def _reordered(counts: Sequence[int], listed: Sequence[str], classes: Sequence[str]) -> list[int]:
    by_name = dict(zip(listed, counts, strict=True))
    return [by_name[name] for name in classes]


def _logits(network: IPEClassifier, split: Split, steps: Any) -> tuple[Tensor, Tensor]:
    dataset = LongTailDataset(split, network.classes, steps)
    loader = StreamingLoader(dataset, range(len(split)), _BATCH_SIZE, False, usable_cores(), True)
    batches = extract(network, loader)
    return torch.cat([batch["inputs"] for batch in batches]), torch.from_numpy(split.labels)
