"""Muon for convolutions, with SGD for everything else.

torch's own Muon takes only matrices, one at a time. Here the kernels of one shape go through
Newton-Schulz together, which makes some 30 times fewer launches for a ResNet-32.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from mmpretrain.registry import OPTIMIZERS
from torch import Tensor

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.utils.hardware import native_bf16

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_IMAGE_CHANNELS = 3


def orthogonalize(matrices: Tensor, steps: int) -> Tensor:
    """Push the singular values of each matrix ``(B, M, N)`` toward 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, steps).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    x = x.bfloat16() if native_bf16(x.device) else x
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _orthogonalize_kernels(updates: list[Tensor], steps: int) -> list[Tensor]:
    by_shape = defaultdict(list)
    for index, update in enumerate(updates):
        by_shape[update.shape].append(index)
    result = list(updates)
    for indices in by_shape.values():
        # The order of a matrix's columns is immaterial, and this one is free for channels-last.
        kernels = torch.stack([updates[index].permute(0, 2, 3, 1) for index in indices])
        done = orthogonalize(kernels.flatten(2), steps).reshape(kernels.shape)
        for index, kernel in zip(indices, done, strict=True):
            result[index] = kernel.permute(0, 3, 1, 2)
    return result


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
            torch._foreach_mul_(buffers, momentum)
            torch._foreach_add_(buffers, grads)
            updates = list(torch._foreach_add(grads, buffers, alpha=momentum))
            if muon:
                updates = _orthogonalize_kernels(updates, group["steps"])
                torch._foreach_add_(updates, params, alpha=decay)
            torch._foreach_mul_(updates, group["lr"])
            torch._foreach_sub_(params, updates)
