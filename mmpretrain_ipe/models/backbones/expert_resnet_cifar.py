"""The small ResNet of the long-tail literature, with its last two stages once for each expert."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.backbones.branches import ExpertBranches


def _conv_norm(in_channels: int, out_channels: int, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    return [conv, nn.BatchNorm2d(out_channels)]


class _Block(nn.Module):
    """A basic block whose shortcut has no weights: it subsamples and pads with zeros."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        added = out_channels - in_channels
        self.padding = (added // 2, added - added // 2)
        self.body = nn.Sequential(
            *_conv_norm(in_channels, out_channels, stride),
            nn.ReLU(inplace=True),
            *_conv_norm(out_channels, out_channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self._shortcut(x) if self.stride > 1 else x).relu_()

    def _shortcut(self, x: Tensor) -> Tensor:
        if x.is_mkldnn:
            # Blocked tensors cannot be sliced or padded, but a fixed kernel does both.
            kernel = F.pad(torch.eye(x.shape[1]), self.padding).T[..., None, None]
            return F.conv2d(x, kernel, stride=self.stride)
        # Padding the last axis keeps the channels-last format, which F.pad would otherwise lose.
        pixels = x[:, :, :: self.stride, :: self.stride].permute(0, 2, 3, 1)
        return F.pad(pixels, self.padding).permute(0, 3, 1, 2)


def _stage(in_channels: int, out_channels: int, blocks: int, stride: int) -> list[nn.Module]:
    rest = (_Block(out_channels, out_channels, 1) for _ in range(blocks - 1))
    return [_Block(in_channels, out_channels, stride), *rest]


@MODELS.register_module()
class ExpertResNetCIFAR(BaseModule):
    """ResNet-20, -32, -44, ... with a shared stem and first stage.

    Args:
        depth: 6n + 2, for n blocks a stage.
        num_experts: Copies of stages 2 and 3. With 1, all experts of the head share one trunk.
        channels: Width of the three stages.
    """

    takes_blocked = True
    out_indices = (-1,)

    def __init__(
        self,
        depth: int = 32,
        num_experts: int = 3,
        channels: Sequence[int] = (16, 32, 64),
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        blocks, remainder = divmod(depth - 2, 6)
        if remainder or blocks < 1:
            raise UserError(f"a CIFAR ResNet has no depth {depth}. Use 8, 14, 20, 32, 44 or 56.")
        first, second, third = channels
        self.trunk = nn.Sequential(
            *_conv_norm(3, first), nn.ReLU(inplace=True), *_stage(first, first, blocks, 1)
        )
        self.experts = ExpertBranches(
            nn.Sequential(*_stage(first, second, blocks, 2), *_stage(second, third, blocks, 2))
            for _ in range(num_experts)
        )

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map ``(N, 3, H, W)`` to pooled features ``(N, E, D)``, or ``(N, D)`` for one expert."""
        # oneDNN casts weights itself, and torch refuses blocked inputs beside weights already cast.
        with torch.autocast("cpu", enabled=False) if images.is_mkldnn else nullcontext():
            return (self.experts(self.trunk(images)),)
