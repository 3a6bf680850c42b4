"""Parameter groups, as few as their settings allow."""

from inspect import signature
from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from mmpretrain.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIMIZERS
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergedGroupsConstructor(DefaultOptimWrapperConstructor):
    """Follows ``paramwise_cfg``, then merges the groups that have equal settings.

    MMEngine makes one group for each parameter, which defeats the optimizers' batched kernels.
    """

    base_wd: float | None

    def _validate_cfg(self) -> None:
        # MMEngine refuses decay_mult unless the config spells out the decay that it multiplies.
        optimizer = OPTIMIZERS.get(str(self.optimizer_cfg.get("type")))
        default = optimizer and signature(optimizer).parameters.get("weight_decay")
        if self.base_wd is None and default:
            self.base_wd = default.default
        super()._validate_cfg()

    def add_params(
        self, params: list[dict[str, Any]], module: nn.Module, prefix: str = "", **options: Any
    ) -> None:
        super().add_params(params, module, prefix, **options)
        if prefix:
            return
        merged: dict[tuple[Any, ...], dict[str, Any]] = {}
        for group in params:
            settings = {key: value for key, value in group.items() if key != "params"}
            key = tuple(sorted(settings.items()))
            merged.setdefault(key, {**settings, "params": []})["params"] += group["params"]
        params[:] = merged.values()
