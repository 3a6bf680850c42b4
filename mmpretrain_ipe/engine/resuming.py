"""The state that lets a run go on from an epoch's end, exactly as an unbroken one would."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.optim import Optimizer

from mmpretrain_ipe.engine.checkpoint import Checkpoint, plain
from mmpretrain_ipe.errors import UserError

#: As a config's ``resume``: go on from the last checkpoint, or else start as without ``resume``.
AUTO = "auto"
# The parts of a config that shape the weights, and the entries in them that may still change.
_RECIPE = (
    "model.",
    "optim_wrapper.",
    "param_scheduler.",
    "auto_scale_lr.enable.",
    "randomness.seed.",
    "train_dataloader.batch_size.",
    "train_dataloader.sampler.",
    "train_dataloader.dataset.pipeline.",
)
_FREE = (".precision.", ".predict_precision.", ".cache_dir.", ".endpoint.")
_REMEDY = "Restore that, or train without --resume; load_from starts from its weights."


def training_state(runner: Any, epoch: int, start: str | None) -> Checkpoint:
    """What a checkpoint holds beyond ``model.pth``.

    Args:
        epoch: The number of finished epochs.
        start: The ``load_from`` with which the run began.
    """
    info = runner.message_hub.runtime_info
    return {
        "meta": {
            "epoch": epoch,
            "iter": runner.iter,
            "seed": runner.seed,
            "processes": runner.world_size,
            "load_from": start,
            "best_scores": {k: v for k, v in info.items() if k.startswith("best_score")},
        },
        "optimizer": runner.optim_wrapper.state_dict(),
        "param_schedulers": [s.state_dict() for s in runner.param_schedulers or ()],
    }


def restore_training(runner: Any, stored: Checkpoint, current: Checkpoint, path: str) -> None:
    """Put the loop, the optimizer and the schedule where the checkpoint left them.

    Args:
        current: What the run would save now. A checkpoint of another run is refused: its stored
            optimizer would silently overrule the config.
    """
    if "optimizer" not in stored:
        raise UserError(
            f"{path} has no training state. Resume from an epoch_N.pth, or start from its weights "
            "with load_from."
        )
    loop = runner.train_loop
    try:
        meta = stored["meta"]
        if difference := next(_differences(stored, current, len(loop.dataloader)), None):
            raise UserError(f"{path} was trained with {difference}. {_REMEDY}")
        if meta["epoch"] > loop.max_epochs:
            raise UserError(
                f"{path} has {meta['epoch']} epochs, more than train_cfg.max_epochs="
                f"{loop.max_epochs}. Raise that, or resume from an earlier checkpoint."
            )
        loop._epoch, loop._iter = meta["epoch"], meta["iter"]
        runner._seed = loop.dataloader.sampler.seed = int(meta["seed"])
        for name, score in meta["best_scores"].items():
            runner.message_hub.update_info(f"best_score{name.removeprefix('best_score')}", score)
        runner.optim_wrapper.load_state_dict(stored["optimizer"])
        _match_layouts(runner.optim_wrapper.optimizer)
        states = stored["param_schedulers"]
        for scheduler, state in zip(runner.param_schedulers or (), states, strict=True):
            scheduler.load_state_dict(state)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} has a damaged training state. Use another checkpoint.") from error


def _match_layouts(optimizer: Optimizer) -> None:
    """Fused optimizers need each state in its weight's memory format, such as channels-last."""
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, torch.Tensor) and value.ndim == 4 and value.shape == weight.shape:
                state[name] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


def _differences(stored: Checkpoint, current: Checkpoint, steps: int) -> Iterator[str]:
    then, now = (dict(_entries(plain(each["config"]))) for each in (stored, current))
    for key in sorted(then.keys() | now.keys()):
        free = any(part in key for part in _FREE)
        if key.startswith(_RECIPE) and not free and then.get(key) != now.get(key):
            yield f"{key[:-1]}={then.get(key)!r}, not {now.get(key)!r}"
    meta, wanted = stored["meta"], current["meta"]
    if meta["processes"] != wanted["processes"]:
        yield f"{meta['processes']} as its number of processes, not {wanted['processes']}"
    if wanted["load_from"] not in (None, meta["load_from"]):
        yield f"load_from={meta['load_from']}, not {wanted['load_from']}"
    if (
        stored["class_counts"] != current["class_counts"]
        or not stored["seen"].sort().values.equal(current["seen"].sort().values)
        or meta["iter"] != meta["epoch"] * steps
    ):
        yield "another set of images"


def _entries(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of a config under its dotted key, which ends in a dot."""
    if isinstance(value, Mapping | list | tuple):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _entries(item, f"{key}{name}.")
    else:
        yield key, value
