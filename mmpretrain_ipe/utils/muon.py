"""The maths of Muon, for the convolutions of a classifier and the adapters of the reader.

torch's own Muon takes only matrices, one at a time. Here the tensors of one shape go through
Newton-Schulz together, which makes some 30 times fewer launches for a ResNet-32.
"""

from collections import defaultdict

import torch
from torch import Tensor

from mmpretrain_ipe.utils.hardware import native_bf16

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def nesterov(grads: list[Tensor], buffers: list[Tensor], momentum: float) -> list[Tensor]:
    """Add the gradients to their momentum buffers in place, and give the Nesterov updates."""
    torch._foreach_mul_(buffers, momentum)
    torch._foreach_add_(buffers, grads)
    return list(torch._foreach_add(grads, buffers, alpha=momentum))


def orthogonalize(updates: list[Tensor], steps: int) -> list[Tensor]:
    """Push the singular values of each matrix, or of each flattened kernel, toward 1."""
    by_shape = defaultdict(list)
    for index, update in enumerate(updates):
        by_shape[update.shape].append(index)
    result = list(updates)
    for indices in by_shape.values():
        # The order of a matrix's columns is immaterial, and this one is free for channels-last.
        stacked = torch.stack([updates[index].movedim(1, -1) for index in indices])
        done = _newton_schulz(stacked.flatten(2), steps).reshape(stacked.shape)
        for index, update in zip(indices, done, strict=True):
            result[index] = update.movedim(-1, 1)
    return result


def _newton_schulz(matrices: Tensor, steps: int) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _newton_schulz(matrices.mT, steps).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    x = x.bfloat16() if native_bf16(x.device) else x
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)
