"""Filling in the size and normalisation that a backbone takes, so that one setting is enough."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from mmengine.config import Config

from mmpretrain_ipe.datasets.pipelines import type_name
from mmpretrain_ipe.datasets.transforms.loading import LoadImage
from mmpretrain_ipe.models.backbones.timm_features import TimmFeatures, inputs_of

_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def with_backbone_inputs(config: Config) -> Config:
    """Give a ``TimmFeatures`` backbone its inputs, where the config does not set them.

    Those are the ``size`` of each ``LoadImage``, and ``mean`` and ``std`` of ``data_preprocessor``.
    The backbone's ``img_size`` is written out too, so that a saved model depends on no default.
    """
    model = config.get("model")
    backbone = model.get("backbone") if isinstance(model, Mapping) else None
    if not isinstance(backbone, Mapping) or backbone.get("type") != TimmFeatures.__name__:
        return config
    inputs = inputs_of(backbone.get("arch", "small"), backbone.get("img_size"))
    config = deepcopy(config)
    config.model.backbone.img_size = inputs.size
    for name in _LOADERS:
        _set_sizes(config.get(name), inputs.size)
    given = config.get("data_preprocessor") or {}
    config["data_preprocessor"] = {"mean": inputs.mean, "std": inputs.std, **given}
    return config


def _set_sizes(part: Any, size: int) -> None:
    if isinstance(part, dict):
        if type_name(part) == LoadImage.__name__:
            part.setdefault("size", size)
        part = list(part.values())
    if isinstance(part, list | tuple):
        for item in part:
            _set_sizes(item, size)
