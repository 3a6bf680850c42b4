"""Exact nearest neighbours in flat memory, and the groups that close pairs form."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

_CHUNK_CELLS = 2**22


def nearest(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each unit vector's ``count`` highest cosines with the others, and their indices.

    Args:
        vectors: Shape ``(N, D)``, with N above ``count``.

    Returns:
        Both of shape ``(N, count)``, the nearest first.
    """
    rows, found = max(64, _CHUNK_CELLS // len(vectors)), []
    for start in range(0, len(vectors), rows):
        cosines = vectors[start : start + rows] @ vectors.T
        cosines.diagonal(start).fill_(-torch.inf)
        found.append(cosines.topk(count))
    values, indices = map(torch.cat, zip(*found, strict=True))
    return values, indices


def join_pairs(pairs: Iterable[Sequence[int]], count: int, largest: float = np.inf) -> np.ndarray:
    """Join pairs of ``count`` items in turn, as long as no group gets more than ``largest``.

    Returns:
        For each item, one item of its group. Shape ``(count,)``.
    """
    groups = DisjointSet(range(count))
    for first, second in pairs:
        if groups.subset_size(first) + groups.subset_size(second) <= largest:
            groups.merge(first, second)
    return np.array([groups[item] for item in range(count)], dtype=np.int64)
