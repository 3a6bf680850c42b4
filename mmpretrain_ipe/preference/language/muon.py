"""The optimiser of the reader's adapters."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
# The root mean square of an update, about that of Adam's, so that the two can share a rate.
_UPDATE_SIZE = 0.2


class StackedMuon:
    """Muon for many small wide matrices, with those of one shape orthogonalised in one batch."""

    def __init__(self, matrices: Iterable[Tensor]) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        self._groups = [
            (group, group[0].new_zeros(len(group), *shape)) for shape, group in by_shape.items()
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move each matrix against its orthogonalised Nesterov momentum."""
        a, b, c = _NEWTON_SCHULZ
        for group, momentum in self._groups:
            gradient = torch.stack([m.grad for m in group if m.grad is not None])
            update = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            update /= update.norm(dim=(1, 2), keepdim=True) + 1e-12
            for _ in range(_ITERATIONS):
                gram = update @ update.mT
                update = torch.baddbmm(update, b * gram + c * gram @ gram, update, beta=a)
            for matrix, change in zip(group, update, strict=True):
                matrix.sub_(change, alpha=rate * _UPDATE_SIZE * matrix.shape[1] ** 0.5)
