"""The product of features and class weights, which is most of a large head's work."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.utils.hardware import has_onednn

# Multiplications from which oneDNN makes up for its set-up.
_LARGE = 10**8


def project(rows: Tensor, weights: Tensor) -> Tensor:
    """``rows @ weights.mT`` for ``(E, N, D)`` and ``(E, C, D)``."""
    training = torch.is_grad_enabled() or torch.compiler.is_compiling()
    fp32_inference = not training and rows.dtype == torch.float32 and has_onednn(rows.device)
    if not (fp32_inference and rows.numel() * weights.shape[1] >= _LARGE):
        return rows @ weights.mT
    # torch leaves ordinary tensors to MKL, which takes twice as long on AMD's processors.
    pairs = zip(rows, weights, strict=True)
    return torch.stack([F.linear(x.contiguous().to_mkldnn(), w).to_dense() for x, w in pairs])
