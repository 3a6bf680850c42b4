"""One shape of feature from the many that backbones return."""

from collections.abc import Sequence
from typing import Any

from mmpretrain.models.backbones import TIMMBackbone
from mmpretrain.models.necks import GeneralizedMeanPooling, GlobalAveragePooling
from torch import Tensor, nn

# The length of a CIFAR ResNet's feature, for which the baselines' learning rates are meant.
_USUAL_LENGTH = 8.0


class Standardiser(nn.BatchNorm1d):
    """Centres each channel of ``(N, D)``, and gives all of them one spread. It learns nothing."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, affine=False)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features) * (_USUAL_LENGTH / self.num_features**0.5)


def last_feature(outputs: Tensor | Sequence[Tensor]) -> Tensor:
    """The last stage's output in float32, with a map ``(N, D, H, W)`` pooled to ``(N, D)``."""
    feature = outputs if isinstance(outputs, Tensor) else outputs[-1]
    return (feature.mean((2, 3)) if feature.ndim == 4 else feature).float()


def image_features(images: Tensor, backbone: nn.Module, neck: nn.Module | None) -> Tensor:
    """Run a backbone and its neck, and give ``(N, D)``, or ``(N, E, D)`` if it has experts.

    A shape does not tell a map's layout, or tokens from experts, so the backbone is asked. timm's
    and MMPretrain's networks share no base class, and have these attributes only where they apply.
    """
    outputs = backbone(images)
    is_timm = isinstance(backbone, TIMMBackbone)
    network: Any = backbone.timm_model if is_timm else backbone
    if getattr(network, "output_fmt", None) == "NHWC":
        outputs = tuple(x.permute(0, 3, 1, 2) if x.ndim == 4 else x for x in outputs)
    # On anything but a map, these necks would pool the channels away.
    needs_map = isinstance(neck, GlobalAveragePooling | GeneralizedMeanPooling)
    last = outputs if isinstance(outputs, Tensor) else outputs[-1]
    if neck is not None and (not needs_map or last.ndim == 4):
        outputs = neck(outputs)
    feature = last_feature(outputs)
    gives_tokens = is_timm or getattr(backbone, "out_type", None) == "raw"
    return _pool_tokens(feature, network) if gives_tokens and feature.ndim == 3 else feature


def _pool_tokens(tokens: Tensor, network: nn.Module) -> Tensor:
    """From ``(N, L, D)``, the class token, or the patches' mean if the network was built for it."""
    # timm gives a network an fc_norm only if it classifies by the mean.
    by_mean = not isinstance(getattr(network, "fc_norm", None), nn.Identity | None)
    if getattr(network, "cls_token", None) is not None and not by_mean:
        return tokens[:, 0]
    return tokens[:, getattr(network, "num_prefix_tokens", 0) :].mean(1)
