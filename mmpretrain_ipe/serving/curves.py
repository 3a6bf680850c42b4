"""The misses and false alarms of a set of classes, at every threshold on its probability."""

import numpy as np
from sklearn.metrics import roc_curve

_MOST_POINTS = 200


def miss_curve(member: np.ndarray, odds: np.ndarray) -> list[list[int]]:
    """List [false alarms, missed], from no alarm to no miss, each with the fewest alarms.

    Args:
        member: Whether each image is in the set, shape ``(N,)``.
        odds: Ranks the images by their chance of that, shape ``(N,)``.
    """
    inside, outside = int(member.sum()), int((~member).sum())
    if not inside or not outside:
        return []
    false_rate, found_rate, _ = roc_curve(member, odds, drop_intermediate=False)
    points = np.stack([false_rate * outside, (1 - found_rate) * inside], 1).round().astype(int)
    points = points[np.diff(points[:, 1], prepend=inside + 1) < 0]
    # The last few misses cost the most alarms, so the thinning spares them.
    from_end = np.unique((np.linspace(0, 1, _MOST_POINTS) ** 2 * (len(points) - 1)).round())
    thinned = points[::-1][from_end.astype(int)][::-1]
    return (points if len(points) <= _MOST_POINTS else thinned).tolist()
