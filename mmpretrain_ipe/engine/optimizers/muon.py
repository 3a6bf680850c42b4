"""Muon for convolutions, with SGD for everything else."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmpretrain.registry import OPTIMIZERS

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.utils.muon import nesterov, orthogonalize

_IMAGE_CHANNELS = 3


@OPTIMIZERS.register_module()
class MuonSGD(torch.optim.Optimizer):
    """Muon on every convolution but the stem and depthwise ones; Nesterov SGD on the rest.

    Args:
        lr: SGD's learning rate.
        momentum: Nesterov momentum of both.
        weight_decay: SGD's L2 penalty.
        muon_lr: Muon's learning rate. A group's ``lr_mult`` applies to it too.
        muon_weight_decay: Muon's decoupled decay: ``W *= 1 - muon_lr * muon_weight_decay``.
        steps: Newton-Schulz iterations.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.1,
        momentum: float = 0.9,
        weight_decay: float = 5e-4,
        muon_lr: float = 0.05,
        muon_weight_decay: float = 0.1,
        steps: int = 4,
    ) -> None:
        if lr <= 0 or muon_lr < 0:
            raise UserError("MuonSGD needs lr above 0, and muon_lr of 0 or more.")
        given = list(params)
        whole: list[Any] = given if isinstance(given[0], dict) else [{"params": given}]
        groups = []
        for group in whole:
            kernels = [p for p in group["params"] if p.ndim == 4 and p.shape[1] > _IMAGE_CHANNELS]
            rest = [p for p in group["params"] if not any(p is kernel for kernel in kernels)]
            rate = muon_lr * group.get("lr", lr) / lr
            groups.append({**group, "params": rest})
            groups.append(dict(params=kernels, lr=rate, weight_decay=muon_weight_decay, muon=True))
        defaults = dict(
            lr=lr, momentum=momentum, weight_decay=weight_decay, steps=steps, muon=False
        )
        super().__init__([group for group in groups if group["params"]], defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        """Update the parameters. A group's ``lr`` may be a tensor."""
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            if not params:
                continue
            momentum, decay, muon = group["momentum"], group["weight_decay"], group["muon"]
            for param in params:
                if not self.state[param]:
                    self.state[param]["momentum_buffer"] = torch.zeros_like(param)
            buffers = [self.state[param]["momentum_buffer"] for param in params]
            grads = [param.grad for param in params]
            if decay and not muon:
                torch._foreach_add_(grads, params, alpha=decay)
            updates = nesterov(grads, buffers, momentum)
            if muon:
                updates = orthogonalize(updates, group["steps"])
                torch._foreach_add_(updates, params, alpha=decay)
            torch._foreach_mul_(updates, group["lr"])
            torch._foreach_sub_(params, updates)
