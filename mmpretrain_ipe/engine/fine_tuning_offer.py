"""The command that fine-tunes a frozen run's backbone, and how long it would take."""

import time
from typing import Any

import torch
from mmengine.config import Config

from mmpretrain_ipe.datasets.pipelines import type_name
from mmpretrain_ipe.evaluation.closing import command
from mmpretrain_ipe.fileio.files import CONFIGS
from mmpretrain_ipe.models.backbones.timm_features import TimmFeatures, inputs_of
from mmpretrain_ipe.models.classifier import IPEClassifier

_CONFIG = "ipe/own_data_finetune"
# A training step in forward passes: the backward pass takes two, through two thirds of the layers.
_PASSES_A_STEP = 1 + 2 * 2 / 3
_TIMED_PIXELS = 2**17


def fine_tuning_offer(config: Config, model: IPEClassifier) -> list[str]:
    """A closing line for a run of a frozen ``TimmFeatures`` on a user's files, or else none."""
    source = config.get("data_source") or {}
    suits = isinstance(model.backbone, TimmFeatures) and type_name(source) == "FileSource"
    if not (suits and model.frozen):
        return []
    tuning = Config.fromfile(CONFIGS / f"{_CONFIG}.py")
    # Left out of the command, the size would be the default of this run's network.
    tuning.model.backbone.img_size = inputs_of(config.model.backbone.get("arch", "small")).size
    options = [
        *_changes("model.backbone", config.model.backbone, tuning.model.backbone),
        *_changes("data_source", {**source, "root": None}, tuning.data_source),
        *["feature_cache=False"] * (not config.get("feature_cache")),
    ]
    arguments = ["--data", source["root"], *(["--cfg-options", *options] if options else [])]
    images = int(model.class_counts.sum()) * (1 - tuning.data_source.val_share)
    steps = tuning.train_cfg.max_epochs * max(images, tuning.train_dataloader.sampler.at_least)
    # The trained backbone also encodes every image once, for its probe.
    passes = steps * _PASSES_A_STEP + int(model.class_counts.sum())
    minutes = max(1, round(passes * _seconds_an_image(model) / 60))
    duration = f"{minutes} min" if minutes < 120 else f"{round(minutes / 60)} hours"
    return [
        f"For more accuracy, try fine-tuning (about {duration} here):  "
        + command("train", _CONFIG, *arguments)
    ]


def _changes(prefix: str, given: Any, default: Any) -> list[str]:
    return [f"{prefix}.{key}={value}" for key, value in given.items() if value != default.get(key)]


def _seconds_an_image(model: IPEClassifier) -> float:
    height, width = model.input_size
    count = max(1, _TIMED_PIXELS // (height * width)) * (1 if model.device.type == "cpu" else 4)
    start = time.perf_counter()
    model.encode(torch.zeros(count, 3, height, width)).cpu()
    return (time.perf_counter() - start) / count
