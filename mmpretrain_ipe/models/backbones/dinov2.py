"""DINOv2 as release 0.1.0 pooled it. Its models name this backbone."""

import torch
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.backbones.timm_features import DINOV2, check_size, create_network

_PATCH = 14
_POOLED_BLOCKS = 2


@MODELS.register_module()
class DINOv2(BaseModule):
    """Gives the class token and the mean patch token of the last two blocks, side by side.

    Args:
        arch: ``small``, ``base`` or ``large``.
        img_size: The side of the inputs, a multiple of 14.
        pretrained: True downloads the published weights; a path names a copy of timm's file.
    """

    out_indices = (-1,)

    def __init__(
        self, arch: str = "small", img_size: int = 224, pretrained: bool | str = False
    ) -> None:
        super().__init__()
        if arch not in DINOV2:
            raise UserError(f"DINOv2 has no arch {arch}. Use {', '.join(DINOV2)}.")
        if not isinstance(img_size, int) or img_size < _PATCH or img_size % _PATCH:
            raise UserError(f"DINOv2's img_size is {img_size}. Give a multiple of 14, such as 224.")
        self.img_size = img_size
        self.vit = create_network(DINOV2[arch], pretrained, img_size=img_size)

    def init_weights(self) -> None:
        """Keep the weights. MMEngine would call timm's method of this name, which resets them."""

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images ``(N, 3, H, W)`` to a 1-tuple of features ``(N, 4 * width)``."""
        check_size(images, self.img_size)
        blocks = self.vit.forward_intermediates(
            images,
            _POOLED_BLOCKS,
            return_prefix_tokens=True,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        pooled = [part for patches, prefix in blocks for part in (prefix[:, 0], patches.mean(1))]
        return (torch.cat(pooled, dim=1),)
