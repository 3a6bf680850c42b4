"""Running one branch for each expert on a shared feature map."""

from functools import cache

import torch
from torch import Tensor, nn

from mmpretrain_ipe.models.backbones.threads import side_by_side


@cache
def _streams(device: torch.device, count: int) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device) for _ in range(count)]


def _pooled(branch: nn.Module, shared: Tensor) -> Tensor:
    return branch(shared).to_dense().mean((2, 3))


class ExpertBranches(nn.ModuleList):
    """Maps ``(N, C, H, W)`` to each branch's pooled feature: ``(N, E, D)``, or ``(N, D)`` for one.

    One small branch cannot fill a GPU. In a captured training step the branches therefore run side
    by side, each on a stream of its own, and autograd does the same for their backward passes.
    On a CPU, the branches of a blocked map train side by side on threads.
    """

    def forward(self, shared: Tensor) -> Tensor:
        if len(self) == 1:
            return _pooled(self[0], shared)
        if shared.is_mkldnn and shared.requires_grad and torch.get_num_threads() > 1:
            return side_by_side(_pooled, self, shared)
        if not (shared.is_cuda and self.training and torch.cuda.is_current_stream_capturing()):
            return torch.stack([_pooled(branch, shared) for branch in self], dim=1)
        main, streams = torch.cuda.current_stream(), _streams(shared.device, len(self))
        features = []
        for branch, stream in zip(self, streams, strict=True):
            stream.wait_stream(main)
            with torch.cuda.stream(stream):
                features.append(_pooled(branch, shared))
        for stream in streams:
            main.wait_stream(stream)
        return torch.stack(features, dim=1)
