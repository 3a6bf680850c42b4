"""What held-out images have taught about a trained model."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from mmpretrain_ipe.preference.anchors import Anchors, canonical_anchors
from mmpretrain_ipe.preference.scenarios import SCENARIOS


@dataclass
class Calibration:
    """The defaults describe a model without held-out data.

    Attributes:
        temperature: Divisor of the logits.
        anchors: The best vectors for each scenario.
        correction: The map from a sentence's canonical vector to this model's, shape ``(2, 3)``.
        held_out_features: Shape ``(N, ...)``, for previews, recall targets and ``auto``.
        held_out_labels: Shape ``(N,)``.
    """

    temperature: float = 1.0
    anchors: Anchors = field(default_factory=lambda: canonical_anchors(SCENARIOS))
    correction: Tensor = field(default_factory=lambda: torch.zeros(2, 3))
    held_out_features: Tensor = field(default_factory=lambda: torch.zeros(0))
    held_out_labels: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))
