"""Build a config's CLIP and LLM cues ahead of training, and keep them in the cache."""

import argparse
from pathlib import Path
from typing import Any

from mmpretrain_ipe.cli._options import add_config_arguments, config_options
from mmpretrain_ipe.errors import UserError

_SOURCES = {"vlm": "CLIP", "llm": "LLM"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the config, ``--data`` and ``--cfg-options``."""
    add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Prepare the training set as training would, and show some of its cues."""
    from mmengine.registry import DefaultScope

    from mmpretrain_ipe.apis.configs import load_config
    from mmpretrain_ipe.datasets.wrappers import innermost_configs
    from mmpretrain_ipe.engine.cues import cues_of, without_idle_cues
    from mmpretrain_ipe.engine.data import RunData

    config = load_config(args.config, args.data, None, config_options(args), args.method)
    loader = config.get("train_dataloader") or {}
    wanted = without_idle_cues(loader.get("dataset", {}), config.get("model", {}))
    steps = [step for inner in innermost_configs(wanted) for step in inner.get("pipeline", ())]
    if not any(map(cues_of, steps)):
        raise UserError(
            f"{args.config} trains without cues, so there are none to build. Use a config with "
            "cue losses above 0, such as cue/resnet32_cifar100lt."
        )
    with DefaultScope.overwrite_default_scope(config.get("default_scope")):
        dataset = RunData(config.get("data_source"), [Path(config.work_dir)]).training_set(wanted)
    examples = [_describe(dataset, index) for index in sorted({0, len(dataset) - 1})]
    print(f"The cues of {len(dataset):,} training images are ready. For example:")
    print(*examples, sep="\n")


def _describe(dataset: Any, index: int) -> str:
    from mmpretrain_ipe.datasets.batch import unpack

    classes, info = dataset.metainfo["classes"], dataset.get_data_info(index)
    sample, label = unpack(dataset[index]), info["gt_label"]
    lines = [f"  {info.get('img_path') or f'Image {index}'} ({classes[label]})"]
    for cue, source in _SOURCES.items():
        if cue in sample["cues"]:
            others = [classes[other] for other in sample["cues"][cue] if other != label]
            lines.append(f"    {source}: {', '.join(others) or 'no other class'}")
    return "\n".join(lines)
