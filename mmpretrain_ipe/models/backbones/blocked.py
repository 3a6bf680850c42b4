"""Training on a CPU in oneDNN's own memory layout, which holds channels in blocks.

On narrow bf16 maps, torch's kernels for batch norm, ReLU and addition take three to five times
as long as oneDNN's, and only tensors in that layout reach oneDNN's. Weights stay ordinary tensors.
"""

import math
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from mmpretrain_ipe.utils.hardware import has_onednn, native_bf16

# Pixels in an image from which the layout makes up for its cost on every call.
LEAST_PIXELS = 32 * 32


@runtime_checkable
class BlockedBackbone(Protocol):
    """A backbone whose layers can all run on oneDNN's tensors, if ``takes_blocked`` is set."""

    takes_blocked: bool


def suits_blocks(backbone: nn.Module, device: torch.device, size: Sequence[int]) -> bool:
    """Whether the backbone takes blocked tensors, and would gain from them in bf16."""
    able = isinstance(backbone, BlockedBackbone) and backbone.takes_blocked and has_onednn(device)
    return able and native_bf16(device) and math.prod(size) >= LEAST_PIXELS


def in_best_layout(images: Tensor, backbone: nn.Module, bf16: bool) -> Tensor:
    """Blocked images for a backbone that trains faster on them, and otherwise channels-last."""
    gains = bf16 and suits_blocks(backbone, images.device, images.shape[2:])
    # In that layout, batch norm has no gradient outside training mode.
    if gains and all(module.training for module in backbone.modules()):
        return images.bfloat16().contiguous().to_mkldnn()
    return images.contiguous(memory_format=torch.channels_last)
