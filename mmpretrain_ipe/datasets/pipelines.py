"""Keeping a data set's decoding in the pipelines of a config, and reading it back."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmpretrain_ipe.fileio.decoding import DEFAULT, Decoding

_DECODERS = ("LoadImage", "LoadRandomCrop", "LoadWholeImage", "ExpandLabelsVLM")


def with_decoding(config: Any, decoding: Decoding) -> Any:
    """Give a config, or any part of one, with ``decoding`` in each step that decodes images."""
    if isinstance(config, list | tuple):
        items = [with_decoding(item, decoding) for item in config]
        return items if isinstance(config, list) else tuple(items)
    if not isinstance(config, Mapping):
        return config
    if type_name(config) == "LoadImageFromFile" and decoding != DEFAULT:
        return {"type": "LoadWholeImage", "decoding": decoding.settings()}
    if type_name(config) in _DECODERS:
        step = {key: value for key, value in config.items() if key != "decoding"}
        return step if decoding == DEFAULT else {**step, "decoding": decoding.settings()}
    return {key: with_decoding(value, decoding) for key, value in config.items()}


def decoding_in(config: Any) -> Decoding:
    """Read the decoding of the first step that has one, in a config or any part of one."""
    return Decoding(**next(_settings(config), {}))


def _settings(config: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(config, Mapping):
        if type_name(config) in _DECODERS and config.get("decoding"):
            yield config["decoding"]
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from _settings(item)


def type_name(step: Mapping[str, Any]) -> str:
    """The bare name of a config's ``type``, which may be a class or have a scope in front."""
    kind = step.get("type")
    return (kind.__name__ if isinstance(kind, type) else str(kind)).rpartition(".")[2]
