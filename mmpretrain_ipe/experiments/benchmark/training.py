"""Seconds an epoch, ours and the baseline's."""

import statistics
import time
from itertools import pairwise
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from mmpretrain_ipe.experiments.benchmark.baseline import stock_runner


def now() -> float:
    """The time at which the device has finished what it was given."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class _EpochClock(Hook):
    priority = "LOWEST"

    def __init__(self) -> None:
        self.ends: list[float] = []

    def after_train_epoch(self, runner: Any) -> None:
        self.ends.append(now())


def _clocked(runner: Runner) -> list[float]:
    """Train without calibrating or testing, and give the time at which each epoch ended."""
    runner.register_hook(clock := _EpochClock())
    Runner.train(runner)
    return clock.ends


def time_epochs(config: Config, epochs: int) -> dict[str, float]:
    """Time ``epochs`` epochs of each way, after a first one that holds the set-up."""
    config.merge_from_dict({"train_cfg.max_epochs": epochs + 1, "log_level": "ERROR"})
    config.default_hooks.checkpoint = None
    start = now()
    runner = RUNNERS.build(config)
    built = now()
    # The baseline goes first: our loop tunes the allocator for the whole process.
    stock = _clocked(stock_runner(runner, config.work_dir))
    start += now() - built
    ours = _clocked(runner)
    epoch, baseline = (
        statistics.median(b - a for a, b in pairwise(ends)) for ends in (ours, stock)
    )
    return {
        "epoch (s)": epoch,
        "baseline's epoch (s)": baseline,
        "speed-up": baseline / epoch,
        "data and set-up (s)": ours[0] - start - epoch,
    }
