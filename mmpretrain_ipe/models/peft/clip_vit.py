"""CLIP's image encoder as a backbone that stays frozen but for a few added parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from mmpretrain_ipe.cues.clip_model import (
    DEFAULT_MODEL,
    DEFAULT_PROMPT,
    ClipSource,
    embed_classes,
    weights_digest,
)
from mmpretrain_ipe.cues.settings import check_count, check_prompt
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.peft.block import Block
from mmpretrain_ipe.models.peft.methods import build_method


@MODELS.register_module()
class CLIPViT(BaseModule):
    """CLIP's vision transformer, up to the feature before its projection.

    The base weights are loaded on construction. The state dict holds only what ``peft`` adds.
    Inputs must be RGB, normalised with CLIP's mean and standard deviation.

    Args:
        peft: ``dict(type=...)`` with ``LoRA``, ``Adapter`` or ``AdaptFormer`` (each takes
            ``rank``), or ``VPTShallow`` or ``VPTDeep`` (``tokens``). ``None`` adds nothing.
        img_size: The resolution to run at, a multiple of the patch size. Position embeddings
            are interpolated to it, and inputs of another size are resized. Defaults to the model's.
        model: An open_clip architecture, ``hf-hub:ORG/NAME`` or ``local-dir:FOLDER``.
        weights: The architecture's pretrained tag or a weights file. Defaults to OpenAI's.
        prompt: The text that a class's weights start from, with ``{}`` for its name.
        num_classes: Sets the default rank. The classifier fills it in.

    Attributes:
        base_digest: The SHA-256 of the base weights. A checkpoint keeps it, and refuses others.
    """

    out_indices = (-1,)

    def __init__(
        self,
        peft: Mapping[str, Any] | None = None,
        img_size: int | None = None,
        model: str = DEFAULT_MODEL,
        weights: str | None = None,
        prompt: str = DEFAULT_PROMPT,
        num_classes: int | None = None,
    ) -> None:
        super().__init__()
        method = None if peft is None else build_method(peft)
        self.source = ClipSource(model, weights)
        self.prompt = check_prompt(prompt)
        if img_size is not None:
            check_count("img_size", img_size)
        clip, _ = self.source.load()
        visual = clip.visual
        if not hasattr(visual, "transformer"):
            raise UserError(f"{model} is not a vision transformer. Choose a ViT-... model.")
        # Taken before the interpolation, whose rounding differs between CPUs.
        self.base_digest = weights_digest(visual)
        if img_size is not None:
            if img_size % visual.patch_size[0]:
                raise UserError(
                    f"img_size must be a multiple of {model}'s patch size {visual.patch_size[0]}, "
                    f"not {img_size}."
                )
            _resize(clip, img_size)
        self.img_size: tuple[int, int] = visual.image_size
        self.patch_embed = visual.conv1
        self.class_token = visual.class_embedding
        self.positions = visual.positional_embedding
        self.pre_norm, self.final_norm = visual.ln_pre, visual.ln_post
        sources = visual.transformer.resblocks
        blocks = [Block(source, last=source is sources[-1]) for source in sources]
        self.blocks = nn.Sequential(*blocks)
        self.out_channels = blocks[0].width
        if method is not None:
            method.attach(blocks, num_classes)
        self.train()

        # Noted now, because freezing the whole model later must not empty its state dict.
        self._base_names = [name for name, p in self.named_parameters() if not p.requires_grad]
        self.register_state_dict_post_hook(_leave_out_base)
        self.register_load_state_dict_pre_hook(_fill_in_base)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images of shape ``(N, 3, H, W)`` to a 1-tuple of features, shape ``(N, D)``."""
        if images.shape[-2:] != self.img_size:
            shrinking = images.shape[-1] > self.img_size[1]
            images = F.interpolate(images, self.img_size, mode="bicubic", antialias=shrinking)
        # Under autocast, joining the float32 class token keeps the residual stream in float32.
        patches = self.patch_embed(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(images.shape[0], 1, -1), patches], dim=1)
        return (self.final_norm(self.blocks(self.pre_norm(tokens + self.positions))[:, 0]),)

    def class_weights(self, classes: Sequence[str]) -> Tensor:
        """Return unit classifier weights from the class names, shape ``(C, D)``.

        They are CLIP's text embeddings, mapped back through its visual projection.
        """
        # Loaded anew: the text encoder is needed this once, and never for prediction.
        clip, _ = self.source.load()
        device = self.positions.device
        texts = embed_classes(clip.to(device), classes, self.prompt)
        return F.normalize(texts @ clip.visual.proj.T)


def _resize(clip: Any, side: int) -> None:
    """Interpolate the position embeddings for images of ``side`` pixels."""
    from open_clip.model import resize_pos_embed

    visual, key = clip.visual, "visual.positional_embedding"
    visual.image_size = (side, side)
    visual.grid_size = tuple(side // patch for patch in visual.patch_size)
    state = {key: visual.positional_embedding}
    resize_pos_embed(state, clip)
    visual.positional_embedding = nn.Parameter(state[key], requires_grad=False)


def _leave_out_base(backbone: CLIPViT, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in backbone._base_names:
        if not backbone.get_parameter(name).requires_grad:
            del state[prefix + name]


def _fill_in_base(backbone: CLIPViT, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in backbone._base_names:
        state.setdefault(prefix + name, backbone.get_parameter(name))
