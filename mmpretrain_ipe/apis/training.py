"""Training as a function."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import RUNNERS

from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.engine.checkpoint import MODEL_FILE
from mmpretrain_ipe.engine.resuming import AUTO
from mmpretrain_ipe.engine.runner import IPERunner


@dataclass(frozen=True)
class TrainingResult:
    """Where the model was saved, and the contents of ``metrics.json``."""

    checkpoint: Path
    metrics: dict[str, float]


def train(
    config: str | Path | Config,
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    resume: bool | str | Path = False,
    cfg_options: Mapping[str, Any] | None = None,
    method: str | None = None,
) -> TrainingResult:
    """Train, calibrate and evaluate, as ``tools/train.py`` does.

    Args:
        config: A config, its path, or a shipped name such as ``"ipe/own_data"``.
        data: A folder or a CSV of images, in place of the config's.
        work_dir: Where ``model.pth`` and ``metrics.json`` go.
        resume: Go on from the work directory's last checkpoint, or from the given one.
        cfg_options: Overrides with dotted keys, such as ``{"train_cfg.max_epochs": 5}``.
        method: A baseline to lay over the config, such as ``"ride"``.
    """
    loaded = load_config(config, data, work_dir, cfg_options, method)
    if resume is True:
        loaded.resume = AUTO
    elif resume:
        loaded.resume, loaded.load_from = True, str(resume)
    runner: IPERunner = RUNNERS.build(loaded)
    runner.train()
    return TrainingResult(Path(runner.work_dir, MODEL_FILE), runner.metrics or {})
