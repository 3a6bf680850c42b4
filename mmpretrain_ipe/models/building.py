"""Filling the facts of the data into component configs, so that no config repeats them."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from mmpretrain.registry import MODELS


def with_known(config: Mapping[str, Any], **known: Any) -> dict[str, Any]:
    """Copy a component's config, setting each known argument that it or a nested part takes."""
    filled = {
        key: with_known(value, **known) if isinstance(value, Mapping) and "loss" in key else value
        for key, value in config.items()
    }
    kind = config.get("type")
    component = MODELS.get(kind) if isinstance(kind, str) else kind
    accepted = {*config, *(signature(component).parameters if component else ())}
    return filled | {name: value for name, value in known.items() if name in accepted}
