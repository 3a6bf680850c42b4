"""DINOv2 from timm, with the pooled tokens of its last blocks as the feature."""

from pathlib import Path

import torch
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor

from mmpretrain_ipe.errors import UserError, first_line

# A closed list, as timm would fetch a name such as hf-hub:ORG/NAME when a checkpoint is opened.
_ARCHS = ("small", "base", "large")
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

    def __init__(
        self, arch: str = "small", img_size: int = 224, pretrained: bool | str = False
    ) -> None:
        import timm

        super().__init__()
        if arch not in _ARCHS:
            raise UserError(f"DINOv2 has no arch {arch}. Use {', '.join(_ARCHS)}.")
        if not isinstance(img_size, int) or img_size < _PATCH or img_size % _PATCH:
            raise UserError(f"DINOv2's img_size is {img_size}. Give a multiple of 14, such as 224.")
        self.img_size = img_size
        name = f"vit_{arch}_patch14_dinov2.lvd142m"
        local = dict(file=str(Path(pretrained).expanduser())) if isinstance(pretrained, str) else {}
        if local and not Path(local["file"]).is_file():
            raise UserError(f"there is no file {pretrained}. Give the model.safetensors of {name}.")
        try:
            self.vit = timm.create_model(
                name, bool(pretrained), pretrained_cfg_overlay=local, img_size=img_size
            )
        # The hub, its HTTP client and each weights format share no base class of errors.
        except Exception as error:
            raise UserError(
                f"cannot load the weights of timm/{name}: {first_line(error).rstrip('.')}. Connect "
                "to huggingface.co, or set model.backbone.pretrained to its model.safetensors."
            ) from error

    def init_weights(self) -> None:
        """Keep the weights. MMEngine would call timm's method of this name, which resets them."""

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images ``(N, 3, H, W)`` to a 1-tuple of features ``(N, 4 * width)``."""
        if images.shape[2:] != (self.img_size, self.img_size):
            raise UserError(
                f"the pipeline gives images of {images.shape[2]}x{images.shape[3]} px, but "
                f"model.backbone.img_size is {self.img_size}. Give all of them the same size."
            )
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
