"""Filling the facts of the data into component configs, so that no config repeats them."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from mmpretrain.registry import MODELS


def component_class(config: Mapping[str, Any]) -> Any:
    """The class that a config's ``type`` names, or None if there is none of that name."""
    kind = config.get("type")
    return MODELS.get(kind) if isinstance(kind, str) else kind


def with_known(config: Mapping[str, Any], **known: Any) -> dict[str, Any]:
    """Copy a component's config, setting each known argument that it or a nested part takes."""
    filled = {
        key: with_known(value, **known) if isinstance(value, Mapping) and "loss" in key else value
        for key, value in config.items()
    }
    component = component_class(config)
    accepted = {*config, *(signature(component).parameters if component else ())}
    return filled | {name: value for name, value in known.items() if name in accepted}
