"""The class prior q(r) that a preference vector r stands for."""

import torch
from torch import Tensor

FLOOR = 0.01


def class_positions(counts: Tensor) -> Tensor:
    """Place each class from 0 (most frequent) to 1 (rarest). Equal counts share a place.

    Args:
        counts: Training images of each class, shape ``(C,)``.
    """
    _, group, sizes = torch.unique(-counts, return_inverse=True, return_counts=True)
    mean_rank = sizes.cumsum(0) - (sizes + 1) / 2
    return mean_rank[group] / max(len(counts) - 1, 1)


def group_shares(positions: Tensor) -> Tensor:
    """How far each class belongs to the head, the middle and the tail, shape ``(C, 3)``."""
    head, tail = (1 - 2 * positions).clamp(min=0), (2 * positions - 1).clamp(min=0)
    return torch.stack([head, 1 - head - tail, tail], dim=-1)


def centred_log(vector: Tensor) -> Tensor:
    """The logarithm of normalised, floored vectors of shape ``(..., 3)``, less its mean."""
    logs = (vector / vector.sum(-1, keepdim=True)).clamp(min=FLOOR).log()
    return logs - logs.mean(-1, keepdim=True)


def class_prior(vector: Tensor, positions: Tensor) -> Tensor:
    """Spread a (head, medium, tail) preference over the classes.

    Args:
        vector: Preference weights, shape ``(3,)``.
        positions: Each class's place from 0 (most frequent) to 1 (rarest), shape ``(C,)``.

    Returns:
        Log-probabilities, shape ``(C,)``.
    """
    return (group_shares(positions) * centred_log(vector)).sum(-1).log_softmax(-1)


def training_prior(counts: Tensor) -> Tensor:
    """log π. A class without images counts as one image, which keeps every score finite."""
    counts = counts.float().clamp(min=1)
    return (counts / counts.sum()).log()
