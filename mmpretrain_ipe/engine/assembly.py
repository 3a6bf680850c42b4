"""Building a model from a config, and from the config stored in a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from mmpretrain.registry import MODELS, TRANSFORMS

from mmpretrain_ipe.datasets.dataset import NeedsTrainingSet, build_pipeline, is_deterministic
from mmpretrain_ipe.engine.calibration import new_steerer
from mmpretrain_ipe.engine.checkpoint import Checkpoint, read_checkpoint, restore
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.engine.stored_config import check_plain, only_registered, without_file_backend
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.names_file import Names
from mmpretrain_ipe.steering.state import with_state
from mmpretrain_ipe.steering.steerer import Steerer

FACTS = ("classes", "class_counts", "input_size")
# Arguments that only fetch starting weights, which a checkpoint's own weights then replace.
_STARTING_WEIGHTS = ("init_cfg", "pretrained", "checkpoint_path")


def build_classifier(config: Mapping[str, Any], facts: Mapping[str, Any]) -> IPEClassifier:
    """Build a config's ``model`` for the classes, counts and input size in ``facts``."""
    if "module" in config:
        raise UserError(
            "a wrapped model, as for --tta, is not supported. Use our tools/test.py --tta."
        )
    config = {**config, **{name: facts[name] for name in (*FACTS, "drawn_counts") if name in facts}}
    with config_errors("model"), DefaultScope.overwrite_default_scope("mmpretrain"):
        return MODELS.build(with_our_type(config))


def with_our_type(config: Mapping[str, Any]) -> dict[str, Any]:
    """A model's config with ``IPEClassifier`` in place of MMPretrain's own classifier."""
    stock = config.get("type") in (None, "ImageClassifier")
    return {**config, "type": "IPEClassifier"} if stock else dict(config)


def without_facts(config: Mapping[str, Any]) -> dict[str, Any]:
    """A model's config less what the data decides, which a run's saved config holds."""
    return {key: value for key, value in config.items() if key not in FACTS}


def without_starting_weights(config: Any) -> Any:
    """A model's config that downloads and opens no weights that a checkpoint will replace."""
    if isinstance(config, Mapping):
        kept = {key: value for key, value in config.items() if key not in _STARTING_WEIGHTS}
        return {key: without_starting_weights(value) for key, value in kept.items()}
    if isinstance(config, list):
        return [without_starting_weights(item) for item in config]
    return config


class SavedModel(NamedTuple):
    """An opened checkpoint: the network in evaluation mode on the CPU, and its test pipeline."""

    network: IPEClassifier
    pipeline: Compose
    checkpoint: Checkpoint

    def steerer(self, reader: str | Path | None = None, names: Names | None = None) -> Steerer:
        """The calibrated Steerer, with a retrained sentence reader or more class names."""
        return with_state(new_steerer(self.network, reader, names), self.checkpoint)


def prediction_steps(config: Mapping[str, Any], path: str | Path) -> list[dict[str, Any]]:
    """The test pipeline of a config, if it gives one result for an image."""
    loader = config.get("test_dataloader") or config["val_dataloader"]
    steps = [without_file_backend(step) for step in loader["dataset"]["pipeline"]]
    check_plain(steps, path)
    for step in steps:
        transform = TRANSFORMS.get(step["type"])
        if not is_deterministic(transform) or isinstance(transform, NeedsTrainingSet):
            raise UserError(
                f"{path} tests with {step['type']}, which prediction does not run. Use a test "
                "pipeline that only loads, resizes and crops."
            )
    return steps


def load_model(path: str | Path) -> SavedModel:
    """Open a checkpoint on its own, building only registered types from its stored config."""
    checkpoint = read_checkpoint(path)
    with config_errors(f"copy in {path}"), only_registered(path):
        config = checkpoint["config"]
        model_config = without_starting_weights(config["model"])
        check_plain(model_config, path)
        if (backbone := model_config["backbone"]).get("type") == "TimmFeatures":
            # The weights fit the size that they were trained at, whatever today's default is.
            backbone["img_size"] = backbone.get("img_size") or checkpoint["input_size"][0]
        pipeline = build_pipeline(prediction_steps(config, path))
        model = build_classifier(model_config, checkpoint)
    restore(model, checkpoint, path)
    return SavedModel(model.eval(), pipeline, checkpoint)
