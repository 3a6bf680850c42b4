"""Parameter-efficient fine-tuning of CLIP's image encoder."""

from mmpretrain_ipe.models.peft.clip_vit import CLIPViT
from mmpretrain_ipe.models.peft.methods import Adapter, AdaptFormer, LoRA, VPTDeep, VPTShallow

__all__ = ["AdaptFormer", "Adapter", "CLIPViT", "LoRA", "VPTDeep", "VPTShallow"]
