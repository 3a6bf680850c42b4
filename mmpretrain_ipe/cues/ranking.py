"""Ranking classes by similarity, without ever holding a score for every pair."""

import numpy as np
import torch
from torch import Tensor

ROWS_PER_PRODUCT = 2048


def best_matches(queries: Tensor, keys: Tensor, count: int) -> np.ndarray:
    """Find the keys with the largest dot product, best first.

    Args:
        queries: Shape ``(N, D)``.
        keys: Shape ``(C, D)``.
        count: How many to find for each query.

    Returns:
        Indices in int32, shape ``(N, min(count, C))``.
    """
    count = min(count, len(keys))
    blocks = queries.split(ROWS_PER_PRODUCT)
    return torch.cat([(rows.float() @ keys.T).topk(count).indices.int() for rows in blocks]).numpy()


def without_own(ranked: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Drop each row's own class from a ranking, or the last entry where it does not appear.

    Args:
        ranked: Class indices, best first, shape ``(N, K + 1)``.
        own: Each row's own class, shape ``(N,)``.

    Returns:
        The best other classes, shape ``(N, K)``.
    """
    own_last = np.argsort(ranked == own[:, None], axis=1, kind="stable")
    return np.take_along_axis(ranked, own_last[:, :-1], axis=1)


def usable_top_k(top_k: int, num_classes: int) -> int:
    """Limit ``top_k`` in a small set, where cues that name nearly every class would say nothing."""
    return max(0, min(top_k, num_classes // 2, num_classes - 2))
