"""Any of timm's pretrained networks, pooled into one feature for a head to train on."""

import math
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor

from mmpretrain_ipe.errors import UserError, first_line

DINOV2 = {arch: f"vit_{arch}_patch14_dinov2.lvd142m" for arch in ("small", "base", "large")}
# DINOv2's published 518 px would take over ten times as long.
_DINOV2_SIZE = 154
# The depths at which a vision transformer's class token is read, as shares of its blocks.
_DEPTHS = (1 / 3, 2 / 3, 1)


class Inputs(NamedTuple):
    """The side of a network's images, and their channels' mean and deviation from 0 to 255."""

    size: int
    mean: list[float]
    std: list[float]


def inputs_of(arch: str, img_size: int | None = None) -> Inputs:
    """What a network was pretrained on, at another size if one is given. Nothing is downloaded."""
    published = _published(arch)
    if img_size is None:
        img_size = _DINOV2_SIZE if arch in DINOV2 else published.input_size[-1]
    if not isinstance(img_size, int) or img_size < 1:
        raise UserError(f"the backbone's img_size is {img_size}. Give pixels, such as 224.")
    mean, std = ([round(255 * x, 3) for x in each] for each in (published.mean, published.std))
    return Inputs(img_size, mean, std)


def create_network(name: str, pretrained: bool | str, **options: Any) -> Any:
    """Build a network of timm's. ``pretrained`` is as for :class:`TimmFeatures`."""
    import timm

    local = dict(file=str(Path(pretrained).expanduser())) if isinstance(pretrained, str) else {}
    if local and not Path(local["file"]).is_file():
        raise UserError(f"there is no file {pretrained}. Give the model.safetensors of {name}.")
    try:
        return timm.create_model(name, bool(pretrained), pretrained_cfg_overlay=local, **options)
    # The hub, its HTTP client and each weights format share no base class of errors.
    except Exception as error:
        raise UserError(
            f"cannot load timm/{name}: {first_line(error).rstrip('.')}. Connect to huggingface.co, "
            "or set model.backbone.pretrained to its model.safetensors."
        ) from error


def check_size(images: Tensor, img_size: int) -> None:
    """Refuse images ``(N, 3, H, W)`` of another size than the backbone was built for."""
    if images.shape[2:] != (img_size, img_size):
        raise UserError(
            f"the pipeline gives images of {images.shape[2]}x{images.shape[3]} px, but "
            f"model.backbone.img_size is {img_size}. Give all of them the same size."
        )


@MODELS.register_module()
class TimmFeatures(BaseModule):
    """Gives a network's own summary of an image beside each channel's maximum over the image.

    The maximum keeps a small defect that a summary averages away. A vision transformer adds its
    class token from a third and two thirds of its depth, where colour and texture still count.

    Args:
        arch: A name of timm's, such as ``convnext_tiny.fb_in22k``. ``small``, ``base`` and
            ``large`` stand for DINOv2.
        img_size: The side of the inputs. The default is that of the pretraining, and 154 for
            those three.
        pretrained: True downloads the published weights; a path names a copy of timm's file.
        frozen_share: The share of the layers, from the input on, that fine-tuning leaves alone.
    """

    out_indices = (-1,)

    def __init__(
        self,
        arch: str = "small",
        img_size: int | None = None,
        pretrained: bool | str = False,
        frozen_share: float = 1 / 3,
    ) -> None:
        from timm.models import VisionTransformer, group_parameters

        super().__init__()
        if not 0 <= frozen_share <= 1:
            raise UserError(f"the backbone's frozen_share is {frozen_share}. Give 0 to 1.")
        self.img_size = inputs_of(arch, img_size).size
        size = dict(img_size=self.img_size) if _published(arch).fixed_input_size else {}
        self.network = network = create_network(
            DINOV2.get(arch, arch), pretrained, num_classes=0, **size
        )
        is_vit = isinstance(network, VisionTransformer)
        if is_vit and self.img_size % (patch := network.patch_embed.patch_size[0]):
            raise UserError(
                f"the backbone's img_size is {img_size}, and its edge would be cut off. Give a "
                f"multiple of {patch}, such as {16 * patch}."
            )
        self.blocks: Sequence[int] = ()
        if is_vit and network.global_pool == "token":
            self.blocks = sorted({max(round(d * len(network.blocks)), 1) - 1 for d in _DEPTHS})
        layers = list(group_parameters(network, network.group_matcher()).values())
        for names in layers[: math.ceil(frozen_share * len(layers))]:
            for name in names:
                network.get_parameter(name).requires_grad_(False)

    def init_weights(self) -> None:
        """Keep the weights. MMEngine would call timm's method of this name, which resets them."""

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images ``(N, 3, H, W)`` to a 1-tuple of features ``(N, D)``."""
        check_size(images, self.img_size)
        if self.blocks:
            blocks = self.network.forward_intermediates(
                images,
                self.blocks,
                return_prefix_tokens=True,
                norm=True,
                output_fmt="NLC",
                intermediates_only=True,
            )
            summaries, places = [prefix[:, 0] for _, prefix in blocks], blocks[-1][0]
        else:
            last = self.network.forward_features(images)
            summaries = [self.network.forward_head(last, pre_logits=True)]
            places = self._places(last)
        return (torch.cat([*summaries, places.amax(1)], dim=1),)

    def _places(self, last: Tensor) -> Tensor:
        """Tokens, or a map in either layout, as ``(N, places, channels)``."""
        channels_last = last.ndim == 3 or vars(self.network).get("output_fmt") == "NHWC"
        return last.flatten(1, -2) if channels_last else last.flatten(2).mT


def _published(arch: str) -> Any:
    """timm's record of a network's weights."""
    import timm

    name = DINOV2.get(arch, arch)
    # timm would fetch a name such as hf-hub:ORG/NAME when a checkpoint is opened.
    known = {*timm.list_pretrained(), *timm.list_models(pretrained=False)}
    if name not in known or not (published := timm.models.get_pretrained_cfg(name)):
        close = get_close_matches(str(name), known, 1)
        raise UserError(
            f"timm has no network {arch}. Use {', '.join(DINOV2)} for DINOv2, or a name from "
            f"timm.list_pretrained(), such as {close[0] if close else 'convnext_tiny.fb_in22k'}."
        )
    return published
