"""Training branches side by side on a CPU, each on cores of its own.

Cores that share every small layer spend much of their time passing its data between their caches.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn


@cache
def threads_sharing(count: int, cores: int) -> list[ThreadPoolExecutor]:
    """Lasting threads, on each of which torch uses an equal share of the cores."""

    def take_share() -> None:
        # A thread's first get_num_threads() resets its count to the process's, so it comes first.
        torch.get_num_threads()
        torch.set_num_threads(max(1, cores // count))

    threads = [ThreadPoolExecutor(1) for _ in range(count)]
    for thread in threads:
        thread.submit(take_share).result()
    # Each of those calls also changed the count that later threads start with.
    torch.set_num_threads(cores)
    return threads


def _map_on_threads(work: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    threads = threads_sharing(len(arguments[0]), torch.get_num_threads())
    started = [thread.submit(work, *own) for thread, *own in zip(threads, *arguments, strict=True)]
    return [future.result() for future in started]


def _trainable(branch: nn.Module) -> list[Tensor]:
    return [weight for weight in branch.parameters() if weight.requires_grad]


class _SideBySide(torch.autograd.Function):
    """Gives each branch a graph of its own, since autograd uses one thread for a CPU's graph."""

    @staticmethod
    def forward(ctx: Any, run: Any, branches: Any, shared: Tensor, *_: Tensor) -> Tensor:
        ctx.branches = branches
        ctx.inputs = [shared.detach().requires_grad_() for _ in branches]
        ctx.outputs = _map_on_threads(run, branches, ctx.inputs)
        return torch.stack(ctx.outputs, dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        leaves = [[x, *_trainable(b)] for x, b in zip(ctx.inputs, ctx.branches, strict=True)]
        found = _map_on_threads(torch.autograd.grad, ctx.outputs, leaves, gradient.unbind(1))
        shared = sum((own[0] for own in found[1:]), start=found[0][0])
        return None, None, shared, *(weight for own in found for weight in own[1:])


def side_by_side(
    run: Callable[[nn.Module, Tensor], Tensor], branches: nn.ModuleList, shared: Tensor
) -> Tensor:
    """Stack ``run(branch, shared)`` along axis 1. Threads see no autocast and must draw nothing."""
    return _SideBySide.apply(run, branches, shared, *_trainable(branches))
