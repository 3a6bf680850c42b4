"""Any trained MMPretrain classifier in the place of a backbone, so that it can be steered."""

from typing import Any

import torch
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class ClassifierScores(BaseModule):
    """Gives a whole classifier's logits as the features, for a ``ClsHead`` to pass on.

    Args:
        classifier: The config of an ``ImageClassifier``, a ``TimmClassifier`` or the like.
    """

    def __init__(self, classifier: dict[str, Any]) -> None:
        super().__init__()
        self.classifier = MODELS.build(classifier)

    def forward(self, images: Tensor) -> Tensor:
        """Map normalised images ``(N, 3, H, W)`` to logits ``(N, C)``."""
        logits = self.classifier(images, mode="tensor")
        # A head for distillation, such as DeiT's, has two classifiers and predicts by their mean.
        return logits if isinstance(logits, Tensor) else torch.stack(logits).mean(0)
