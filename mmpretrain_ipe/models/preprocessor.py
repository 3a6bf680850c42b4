"""From a batch of bytes and labels to normalised images and dense targets, on the device."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from mmpretrain.registry import BATCH_AUGMENTS, MODELS
from torch import Tensor, nn

from mmpretrain_ipe.datasets.batch import CUE_PREFIX, collate, stock_images
from mmpretrain_ipe.datasets.transforms.pixels import normalize, unit_floats


@MODELS.register_module()
class BatchPreprocessor(BaseDataPreprocessor):
    """Augments, normalises and mixes whole batches, with fixed shapes and no host sync.

    Args:
        num_classes: Width of the targets. The classifier fills this in.
        mean: Channel means from 0 to 255, after the conversion to RGB.
        std: Channel deviations, likewise.
        to_rgb: Reverse the channels, as pipelines give BGR.
        augments: Random changes to the images in training, in order.
        mixing: How to mix pairs of images and their targets in training.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        num_classes: int,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        to_rgb: bool = True,
        augments: Sequence[dict[str, Any]] = (),
        mixing: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.to_rgb = to_rgb
        self.augments = nn.Sequential(*(BATCH_AUGMENTS.build(augment) for augment in augments))
        self.mixing = BATCH_AUGMENTS.build(mixing) if mixing else None
        self.set_normalisation(mean, std)

    def set_normalisation(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Take other channel means and deviations, from 0 to 255."""
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1) / 255, persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1) / 255, persistent=False)

    def images(self, pixels: Tensor, training: bool = False) -> Tensor:
        """Normalise images ``(N, 3, H, W)`` from 0 to 255, augmenting them in training."""
        images = unit_floats(pixels.to(self.device, non_blocking=True), self.to_rgb)
        if training:
            images = self.augments(images)
        return normalize(images, self.mean, self.std)

    def inputs(self, values: Tensor, training: bool = False) -> Tensor:
        """As :meth:`images`, but cached features pass unchanged."""
        return self.images(values, training) if values.ndim == 4 else values.to(self.device)

    def forward(self, data: Mapping[str, Any], training: bool = False) -> dict[str, Any]:
        """Give the classifier its ``inputs``, and in training its targets as ``data_samples``.

        The targets map ``label`` and each cue's name to a tensor ``(N, C)``; an embedding cue keeps
        its own width. A batch of cached features has those as its inputs. MMPretrain's own batches
        are taken too, and outside training keep their ``DataSample`` list.
        """
        if not training:
            inputs = self.inputs(stock_images(data))
            return {"inputs": inputs, "data_samples": data.get("data_samples")}
        if "data_samples" in data:
            pairs = zip(data["inputs"], data["data_samples"], strict=True)
            data = collate([dict(inputs=image, data_samples=sample) for image, sample in pairs])
        inputs, targets = self.inputs(data["inputs"], True), self._targets(data)
        if self.mixing is not None:
            inputs, targets = self.mixing(inputs, targets)
        return {"inputs": inputs, "data_samples": targets}

    def _targets(self, data: Mapping[str, Tensor]) -> dict[str, Tensor]:
        sparse = {"label": data["labels"][:, None]}
        sparse |= {
            k.removeprefix(CUE_PREFIX): v for k, v in data.items() if k.startswith(CUE_PREFIX)
        }
        targets = {}
        for name, values in sparse.items():
            values = values.to(self.device, non_blocking=True)
            if values.is_floating_point():
                targets[name] = values.float()
            else:
                zeros = torch.zeros(len(values), self.num_classes, device=values.device)
                targets[name] = zeros.scatter_(1, values, 1.0)
        return targets
