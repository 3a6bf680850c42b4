"""Letting MMPretrain's own tools and a stock Runner use our models and transforms."""

import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from pprint import pformat
from typing import Any

from mmengine.config import Config
from mmpretrain.models.classifiers import ImageClassifier
from wrapt import patch_function_wrapper

from mmpretrain_ipe.datasets.dataset import is_ours, prepare_transforms
from mmpretrain_ipe.datasets.pipelines import decoding_in, with_decoding
from mmpretrain_ipe.engine.assembly import FACTS, with_our_type, without_facts
from mmpretrain_ipe.engine.calibration import new_steerer
from mmpretrain_ipe.engine.checkpoint import Checkpoint, restore, upgraded
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import DEFAULT, Decoding
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.steering.state import with_state

_FILE = "the checkpoint"


def saved_config(config: Config, model: IPEClassifier, decoding: Decoding) -> str:
    """The text of a run's config, completed for tools that build its parts without the runner."""
    config = deepcopy(config)
    config.model = with_our_type(without_facts(config.model))
    if loader := config.get("test_dataloader"):
        loader.pop("cache", None)  # torch's DataLoader would refuse it.
        loader.sampler = loader.get("sampler") or dict(type="DefaultSampler", shuffle=False)
        loader.dataset = with_decoding(loader.dataset, decoding)
        if is_ours(loader.dataset):
            steps = [step for step in loader.dataset.pipeline if step["type"] != "PackInputs"]
            loader.dataset.pipeline = [*steps, dict(type="PackInputs")]
            loader.dataset.standalone_source = config.data_source
    facts = model.classes, model.class_counts.tolist(), model.input_size
    # MMEngine's formatter takes minutes over thousands of classes, and its reader fills in {{...}}.
    lines = [
        f"model[{name!r}] = {pformat(value, compact=True)}".replace("{", r"\x7b")
        for name, value in zip(FACTS, facts, strict=True)
    ]
    heading = "# For MMPretrain's tools. IPERunner takes these from the data or the checkpoint."
    return "\n".join([config.pretty_text, heading, *lines, ""])


# MMEngine hands a model only its state_dict, and the calibration lies beside that.
@patch_function_wrapper("mmengine.runner.checkpoint", "_load_checkpoint_to_model")
def _load_with_calibration(
    load: Callable[..., Any], _: None, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    model, checkpoint = (*args, None, None)[:2]
    ours = isinstance(checkpoint, Mapping) and {"format_version", "classes"} <= checkpoint.keys()
    if not (ours and isinstance(model, ImageClassifier)):
        return load(*args, **options)
    checkpoint = upgraded(checkpoint, _FILE)
    if isinstance(model, IPEClassifier) and not model.classes:
        model.set_classes(*(checkpoint[name] for name in FACTS))
        # A shipped config may leave these to the runner, which takes them from the backbone.
        trained_with = checkpoint["config"]["model"].get("data_preprocessor") or {}
        if {"mean", "std"} <= trained_with.keys():
            model.data_preprocessor.set_normalisation(trained_with["mean"], trained_with["std"])
    try:
        _restore_calibrated(model, checkpoint)
    except UserError as error:
        # MMEngine loads whatever fits, which is how init_cfg starts another model from ours.
        warnings.warn(f"Only weights are loaded, without calibration: {error}", stacklevel=2)
        load(*args, **options)
    meta = {**checkpoint.get("meta", {}), "dataset_meta": {"classes": checkpoint["classes"]}}
    return {**checkpoint, "meta": meta}


def _restore_calibrated(model: ImageClassifier, checkpoint: Checkpoint) -> None:
    if not isinstance(model, IPEClassifier):
        raise UserError("that needs model.type='IPEClassifier'.")
    restore(model, checkpoint, _FILE)
    model.follow(with_state(new_steerer(model), checkpoint))
    if decoding_in(checkpoint["config"]) != DEFAULT:
        warnings.warn(
            "This model has its own scale or background for images, which MMPretrain's inferencer "
            "loses in reading a file. Use IPEInferencer.",
            stacklevel=2,
        )


# A transform sees one sample at a time, and MMEngine has no step at which it could see them all.
@patch_function_wrapper("mmengine.runner", "Runner.build_dataloader")
def _build_with_cues(
    build: Callable[..., Any], _: None, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    loader = build(*args, **options)
    prepare_transforms(loader.dataset)
    return loader
