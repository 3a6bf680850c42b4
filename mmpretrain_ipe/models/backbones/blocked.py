"""Training on a CPU in oneDNN's own memory layout, which holds channels in blocks.

On narrow feature maps, torch's kernels for batch norm, ReLU and addition take three to five times
as long as oneDNN's, and only tensors in that layout reach oneDNN's. Weights stay ordinary tensors.
"""

import torch
from torch import Tensor, nn

from mmpretrain_ipe.hardware import has_onednn


def suits_blocks(backbone: nn.Module, device: torch.device) -> bool:
    """Whether the backbone says ``takes_blocked``, and oneDNN has kernels for the device."""
    return getattr(backbone, "takes_blocked", False) and has_onednn(device)


def in_best_layout(images: Tensor, backbone: nn.Module, bf16: bool) -> Tensor:
    """Blocked images for a backbone that trains on them, and otherwise channels last."""
    # In that layout, batch norm has no gradient outside training mode.
    if suits_blocks(backbone, images.device) and all(m.training for m in backbone.modules()):
        return (images.bfloat16() if bf16 else images).contiguous().to_mkldnn()
    return images.contiguous(memory_format=torch.channels_last)
