"""Logging losses without making the host wait for the device at every step."""

from typing import Any

import torch
from mmengine.hooks import LoggerHook, RuntimeInfoHook
from mmpretrain.registry import HOOKS
from torch import Tensor
from torch.nn.utils import get_total_norm

from mmpretrain_ipe.errors import UserError

_LONGEST_WAIT = 100


@HOOKS.register_module()
class DeferredInfoHook(RuntimeInfoHook):
    """Reports every step's losses, but reads them only when a line is logged or an epoch ends.

    It stops the run at a loss that is not finite, before that epoch's checkpoint is written.
    """

    def before_run(self, runner: Any) -> None:
        # The base class formats the whole config here, which is slow and serves no purpose.
        runner.message_hub.update_info_dict(
            dict(seed=runner.seed, experiment_name=runner.experiment_name)
        )
        self.last_loop_stage = None
        self.pending: list[dict[str, Tensor]] = []
        logged = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self.intervals = [_LONGEST_WAIT, *logged]

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.pending.append(outputs)
        due = any(self.every_n_inner_iters(batch_idx, interval) for interval in self.intervals)
        if not (due or self.end_of_epoch(runner.train_dataloader, batch_idx)):
            return
        for name in outputs:
            values = torch.stack([losses[name] for losses in self.pending]).cpu()
            if not values.isfinite().all():
                raise _diverged("loss", runner.epoch)
            for value in values.tolist():
                runner.message_hub.update_scalar(f"train/{name}", value)
        self.pending.clear()

    def after_train_epoch(self, runner: Any) -> None:
        """No loss has seen the epoch's last update yet, and a checkpoint would keep it."""
        if not get_total_norm(runner.model.parameters()).isfinite():
            raise _diverged("weights", runner.epoch)


def _diverged(what: str, epoch: int) -> UserError:
    return UserError(
        f"the {what} became NaN or infinite in epoch {epoch + 1}. Lower "
        "optim_wrapper.optimizer.lr, lengthen param_scheduler.warmup, or set model.precision=fp32."
    )
