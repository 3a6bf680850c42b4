"""What a file of scores holds, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ScoreFile:
    """A model's scores for some images.

    Attributes:
        scores: Logits or probabilities, shape ``(N, C)``.
        classes: The name of each column, if the file has them.
        labels: Class names or indices, and None for an image without a label.
        groups: Equal for photos of one patient, object or scene.
        paths: What the file calls each image.
        class_counts: Training images of each class.
        notes: What the user should know about how the file was read.
    """

    scores: np.ndarray
    classes: Sequence[str] | None = None
    labels: Sequence[Any] | None = None
    groups: Sequence[Any] | None = None
    paths: Sequence[str] | None = None
    class_counts: Sequence[int] | None = None
    notes: Sequence[str] = field(default_factory=list)
