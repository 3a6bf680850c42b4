"""A model's calibrated logits, under any preference vector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.preference.prior import class_positions, class_prior
from mmpretrain_ipe.steering.calibration import Calibration
from mmpretrain_ipe.steering.familiarity import Familiarity
from mmpretrain_ipe.steering.heads import FixedScores, Head, Logits, as_scores, chunks
from mmpretrain_ipe.utils.class_names import ClassIndex

_UNIFORM = torch.tensor(UNIFORM)


@dataclass(frozen=True)
class Scoring:
    """A head, its classes and its calibration.

    Attributes:
        names: The classes as the user gave them, shape ``(C,)``.
        counts: Training images of each class, shape ``(C,)``.
    """

    head: Head
    index: ClassIndex
    names: np.ndarray
    counts: Tensor
    calibration: Calibration
    familiarity: Familiarity | None = None

    @cached_property
    def positions(self) -> Tensor:
        """Each class's place from 0 (most frequent) to 1 (rarest), shape ``(C,)``."""
        return class_positions(self.counts)

    @cached_property
    def places(self) -> dict[str, int]:
        """Each class's index."""
        return {name: label for label, name in enumerate(self.index.classes)}

    @cached_property
    def _prior_weight(self) -> float:
        return self.head.prior_weight

    def checked(self, inputs: Any) -> Tensor:
        """A user's scores as a tensor. Features for a network's head pass as they are."""
        if not isinstance(self.head, FixedScores):
            return torch.as_tensor(inputs)
        scores = as_scores(inputs, self.index)
        self.head.check(scores)
        return scores

    def unfamiliar(self, inputs: Tensor) -> Tensor:
        """Whether each image is unlike all known ones, shape ``(N,)``. Scores never show that."""
        if self.familiarity is None:
            return torch.zeros(inputs.shape[0], dtype=torch.bool)
        return self.familiarity.is_unfamiliar(inputs)

    def scorers(self, inputs: Tensor) -> Iterator[Logits]:
        """The logits of one chunk of images after another."""
        return map(torch.no_grad()(self.head.scorer), chunks(inputs, len(self.counts)))

    def balanced(
        self, logits: Logits, vector: Tensor | None = None, shift: Tensor | float = 0.0
    ) -> Tensor:
        """Logits ``(N, C)`` on the CPU for equally common classes, plus ``shift`` ``(C,)``."""
        if vector is None:
            return self.calibration(logits(_UNIFORM), shift).cpu()
        return self.steered(logits, vector, shift - class_prior(vector, self.positions)).cpu()

    def steered(self, logits: Logits, vector: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """The same with the vector's class prior."""
        return self._steered(logits, vector, shift).cpu()

    def _steered(self, logits: Logits, vector: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        prior = self._prior_weight * class_prior(vector, self.positions)
        return self.calibration(logits(vector), prior + shift)

    @torch.no_grad()
    def labels(self, logits: Logits, vectors: Sequence[Tensor] | Tensor) -> Tensor:
        """The label under each vector alone, shape ``(len(vectors), N)``."""
        return torch.stack([self._steered(logits, vector).argmax(1) for vector in vectors]).cpu()
