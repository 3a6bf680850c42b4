"""Building a model from a config, and from the config stored in a checkpoint."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from mmpretrain.registry import BATCH_AUGMENTS, MODELS, TRANSFORMS

from mmpretrain_ipe.datasets.dataset import build_pipeline, is_deterministic
from mmpretrain_ipe.engine.checkpoint import Checkpoint, read_checkpoint, restore
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.models.classifier import IPEClassifier

_FACTS = ("classes", "class_counts", "input_size")
# Arguments that only fetch starting weights, which a checkpoint's own weights then replace.
_STARTING_WEIGHTS = ("init_cfg", "pretrained", "checkpoint_path")


@contextmanager
def config_errors(part: str) -> Iterator[None]:
    """Report an unknown type or argument in a part of a config as the user's mistake."""
    try:
        yield
    except (KeyError, TypeError, AssertionError) as error:
        cause = first_line(Exception(*error.args)).split(". Please check")[0]
        raise UserError(f"the config's {part} cannot be built: {cause}.") from error


def build_classifier(config: Mapping[str, Any], facts: Mapping[str, Any]) -> IPEClassifier:
    """Build a config's ``model`` for the classes, counts and input size in ``facts``."""
    if "module" in config:
        raise UserError(
            "a wrapped model, as for --tta, is not supported. Use our tools/test.py --tta."
        )
    config = {**config, **{name: facts[name] for name in _FACTS}}
    if config.get("type") in (None, "ImageClassifier"):
        config["type"] = "IPEClassifier"
    with config_errors("model"), DefaultScope.overwrite_default_scope("mmpretrain"):
        return MODELS.build(config)


def without_starting_weights(config: Any) -> Any:
    """A model's config that downloads and opens no weights that a checkpoint will replace."""
    if isinstance(config, Mapping):
        kept = {key: value for key, value in config.items() if key not in _STARTING_WEIGHTS}
        return {key: without_starting_weights(value) for key, value in kept.items()}
    return config


def load_model(path: str | Path) -> tuple[IPEClassifier, Compose, Checkpoint]:
    """Open a checkpoint on its own, building only registered types from its stored config.

    Returns:
        The model in evaluation mode on the CPU, its test pipeline, and the checkpoint.
    """
    checkpoint = read_checkpoint(path)
    with config_errors(f"copy in {path}"):
        config = checkpoint["config"]
        model_config = without_starting_weights(config["model"])
        loader = config.get("test_dataloader") or config["val_dataloader"]
        steps = loader["dataset"]["pipeline"]
        _check_types([model_config, steps], path)
        for step in steps:
            transform = TRANSFORMS.get(step["type"])
            if not is_deterministic(transform) or hasattr(transform, "prepare"):
                raise UserError(
                    f"{path} tests with {step['type']}, which prediction does not run. Use a test "
                    "pipeline that only loads, resizes and crops."
                )
        pipeline = build_pipeline(steps)
    model = build_classifier(model_config, checkpoint)
    restore(model, checkpoint, path)
    return model.eval(), pipeline, checkpoint


def _check_types(config: Any, path: str | Path) -> None:
    """MMEngine would import and call any dotted ``type``, and import any ``_scope_``."""
    if isinstance(config, list | tuple):
        for item in config:
            _check_types(item, path)
    elif isinstance(config, Mapping):
        kind, scope = config.get("type"), config.get("_scope_", "mmpretrain")
        name = str(kind).removeprefix("mmpretrain.")
        registries = (MODELS, TRANSFORMS, BATCH_AUGMENTS)
        with DefaultScope.overwrite_default_scope("mmpretrain"):
            known = kind is None or (name.isidentifier() and any(_has(r, name) for r in registries))
        if scope != "mmpretrain" or not known:
            raise UserError(
                f"{path} names {kind if scope == 'mmpretrain' else scope}, which is not a "
                "registered component. If it is your own, import its module first."
            )
        _check_types(list(config.values()), path)


def _has(registry: Any, name: str) -> bool:
    if registry is None:
        return False
    registry.import_from_location()
    return name in registry.module_dict or _has(registry.parent, name)
