"""A learning-rate schedule in shares of the run, so that ``max_epochs`` alone sets its length."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.optim.scheduler import _ParamScheduler
from mmpretrain.registry import PARAM_SCHEDULERS

from mmpretrain_ipe.errors import UserError

_DECAYS = ("linear", "cosine", "step")


@PARAM_SCHEDULERS.register_module()
class WarmupDecayLR(_ParamScheduler):
    """A linear warm-up and then a decay, updated at every step.

    Args:
        end: Steps in the run. The runner fills this in when ``by_epoch`` is False.
        warmup: The share of the run that warms up.
        decay: ``linear`` or ``cosine`` to zero, or ``step``.
        milestones: The shares of the run at which ``step`` divides the rate by ten.
    """

    def __init__(
        self,
        optimizer: Any,
        end: int,
        warmup: float = 0.0,
        decay: str = "linear",
        milestones: Sequence[float] = (0.8, 0.9),
        by_epoch: bool = False,
    ) -> None:
        if decay not in _DECAYS:
            raise UserError(f"{decay} is no decay. Use {', '.join(_DECAYS)}.")
        self.warmup, self.decay, self.milestones = warmup, decay, tuple(milestones)
        super().__init__(optimizer, "lr", end=end, by_epoch=by_epoch)

    def _get_value(self) -> list[float]:
        done, warmup_steps = self.last_step / self.end, self.warmup * self.end
        decayed = max(0.0, done - self.warmup) / (1 - self.warmup)
        if self.last_step < warmup_steps:
            factor = min(1.0, (self.last_step + 1) / warmup_steps)
        elif self.decay == "step":
            factor = 0.1 ** sum(done >= milestone for milestone in self.milestones)
        else:
            factor = (
                1 - decayed if self.decay == "linear" else (1 + math.cos(math.pi * decayed)) / 2
            )
        return [base * factor for base in self.base_values]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore only the position, so that a run can be resumed with more epochs."""
        self._global_step = self.last_step = state_dict["_global_step"]
        for group, value in zip(self.optimizer.param_groups, self._get_value(), strict=True):
            group["lr"] = value
