"""Parameter groups, as few as their settings allow."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from mmpretrain.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MergedGroupsConstructor(DefaultOptimWrapperConstructor):
    """Follows ``paramwise_cfg``, then merges the groups that have equal settings.

    MMEngine makes one group for each parameter, which defeats the optimizers' batched kernels.
    """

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
