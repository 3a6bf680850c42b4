"""Exact nearest neighbours in flat memory, and the groups that close pairs form."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

_CHUNK_CELLS, _LEAST_ROWS = 2**22, 256


def nearest(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each unit vector's ``count`` highest cosines with the others, and their indices.

    Args:
        vectors: Shape ``(N, D)``, with N above ``count``.

    Returns:
        Both of shape ``(N, count)``, the nearest first.
    """
    size = len(vectors)
    rows = min(size, max(_LEAST_ROWS, _CHUNK_CELLS // size))
    # Small results between large temporaries would fragment the heap, by gigabytes.
    block, values = vectors.new_empty(rows, size), vectors.new_empty(size, count)
    indices = torch.empty_like(values, dtype=torch.long)
    for start in range(0, size, rows):
        some = slice(start, start + rows)
        cosines = torch.mm(vectors[some], vectors.T, out=block[: size - start])
        cosines.diagonal(start).fill_(-torch.inf)
        values[some], indices[some] = cosines.topk(count)
    return values, indices


def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> Tensor:
    """Apply a function to ``size`` rows at a time, filling one result in flat memory."""
    first = function(rows[:size])
    result = first.new_empty(len(rows), *first.shape[1:])
    result[:size] = first
    for start in range(size, len(rows), size):
        result[start : start + size] = function(rows[start : start + size])
    return result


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
