"""Keeping a data set's decoding in the pipelines of a config, and reading it back."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmpretrain_ipe.fileio.decoding import DEFAULT, Decoding

_DECODERS = ("LoadImage", "LoadRandomCrop", "LoadWholeImage", "ExpandLabelsVLM")


def with_decoding(config: Any, decoding: Decoding) -> Any:
    """Give a config, or any part of one, with ``decoding`` in each step that decodes images."""
    if decoding == DEFAULT:
        return config
    if isinstance(config, list | tuple):
        items = [with_decoding(item, decoding) for item in config]
        return items if isinstance(config, list) else tuple(items)
    if not isinstance(config, Mapping):
        return config
    if _type_name(config) == "LoadImageFromFile":
        return {"type": "LoadWholeImage", "decoding": decoding.settings()}
    if _type_name(config) in _DECODERS:
        return {**config, "decoding": decoding.settings()}
    return {key: with_decoding(value, decoding) for key, value in config.items()}


def decoding_in(config: Any) -> Decoding:
    """Read the decoding of the first step that has one, in a config or any part of one."""
    return Decoding(**next(_settings(config), {}))


def _settings(config: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(config, Mapping):
        if _type_name(config) in _DECODERS and config.get("decoding"):
            yield config["decoding"]
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from _settings(item)


def _type_name(step: Mapping[str, Any]) -> str:
    """A type may be a class, or a name with a scope in front."""
    kind = step.get("type")
    return str(getattr(kind, "__name__", kind)).rpartition(".")[2]
