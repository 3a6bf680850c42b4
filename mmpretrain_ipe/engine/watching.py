"""What watches validation scores: ``save_best``, ``EarlyStoppingHook`` and ``ReduceOnPlateau*``."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmengine.hooks import CheckpointHook, EarlyStoppingHook
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.datasets.pipelines import type_name
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.steering.heads import chunks
from mmpretrain_ipe.steering.scoring import Scoring

LOSS = "loss"
_LOWER_IS_BETTER = (LOSS, "lt/ece")


@torch.no_grad()
def validation_loss(scoring: Scoring, features: Tensor, labels: Tensor) -> float:
    """Cross-entropy with every class counting alike, whatever the training loss and preference."""
    weights = 1 / labels.bincount(minlength=len(scoring.counts)).clamp(min=1)
    parts = zip(scoring.scorers(features), chunks(labels, len(weights)), strict=True)
    sums = [
        F.cross_entropy(scoring.balanced(logits), truth, weights, reduction="sum")
        for logits, truth in parts
    ]
    return float(sum(sums)) / len(labels.unique())


def with_score_rules(config: Any) -> Any:
    """Tell hooks' or schedulers' configs which way a score improves, which MMEngine cannot know."""
    if isinstance(config, list | tuple):
        return [with_score_rules(each) for each in config]
    if not isinstance(config, Mapping):
        return config
    if config.get("save_best"):
        # MMEngine matches keys by substring, so "" makes every other metric higher-is-better.
        return {"greater_keys": [""], "less_keys": list(_LOWER_IS_BETTER), **config}
    if _is_plateau(config) or type_name(config) == EarlyStoppingHook.__name__:
        rule = "less" if config.get("monitor", LOSS) in _LOWER_IS_BETTER else "greater"
        return {**config, "rule": config.get("rule") or rule}
    return config


def _is_plateau(config: Any) -> bool:
    return isinstance(config, Mapping) and type_name(config).startswith("ReduceOnPlateau")


def watched_scores(runner: Any) -> Iterator[tuple[str, str]]:
    """Each watcher's name, with the score that it watches."""
    for hook in runner.hooks:
        if isinstance(hook, CheckpointHook) and hook.save_best:
            yield from (("save_best", score) for score in hook.key_indicators)
        elif isinstance(hook, EarlyStoppingHook):
            yield EarlyStoppingHook.__name__, hook.monitor
    schedulers = runner.cfg.get("param_scheduler")
    for scheduler in schedulers if isinstance(schedulers, list | tuple) else [schedulers]:
        if _is_plateau(scheduler):
            yield type_name(scheduler), scheduler.get("monitor", LOSS)


def validates(config: Mapping[str, Any]) -> bool:
    """Whether a config validates between epochs, as far as can be told before it is built."""
    schedulers = config.get("param_scheduler")
    parts = [
        *(config.get("default_hooks") or {}).values(),
        *(config.get("custom_hooks") or ()),
        *(schedulers if isinstance(schedulers, list | tuple) else [schedulers]),
    ]
    watching = any(
        isinstance(part, Mapping) and with_score_rules(part) is not part for part in parts
    )
    return watching or bool((config.get("train_cfg") or {}).get("val_interval"))


def validation_interval(runner: Any, given: int | None) -> int | None:
    """The config's ``val_interval``, or every epoch if it has none and something watches."""
    watcher, _ = next(watched_scores(runner), (None, None))
    if watcher is None:
        return given
    if given == 0:
        raise UserError(f"{watcher} needs validation between epochs. Remove it or --no-validate.")
    if not runner.has_held_out:
        raise UserError(
            f"{watcher} needs validation images, and there are none. Add a val split, or set "
            "data_source.val_share."
        )
    return given or 1


def check_watched_scores(runner: Any, metrics: Mapping[str, Any]) -> None:
    """Refuse a watched score that validation does not report."""
    for watcher, score in watched_scores(runner):
        if score not in ("auto", *metrics):
            raise UserError(
                f"validation has no score {score} for {watcher}. "
                f"Use one such as {', '.join(list(metrics)[:2])} or {LOSS}."
            )
