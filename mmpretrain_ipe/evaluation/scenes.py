"""Finding photos of one object or scene from other angles, which their pixels do not show.

Images of a class are alike in a few strong ways, such as colour, pose and variety. With those
whitened, unrelated images are nearly orthogonal, while photos of one scene agree in many weak ways.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.utils.neighbours import in_chunks, join_pairs, nearest

# Whitening needs several images for each direction, and few directions cannot tell scenes apart.
_MOST_DIRECTIONS, _LEAST_DIRECTIONS, _IMAGES_A_DIRECTION = 256, 32, 5
_MOST_SAMPLED = 4096
# Unrelated images have cosines with a deviation of about 1 / sqrt(directions).
_DEVIATIONS = 5.5
_NEIGHBOURS = 10
# A scene has at most this many images, and this share of its class, which can then still be scored.
_LARGEST, _LARGEST_SHARE = 50, 0.5
_CHUNK = 4096


def with_scenes(features: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
    """Join the groups that show one scene.

    Args:
        features: Shape ``(N, D)``.
        labels: Shape ``(N,)``, with every class from 0 to the last present.
        groups: Shape ``(N,)``.

    Returns:
        Numbers from 0, shape ``(N,)``.
    """
    directions = min(_MOST_DIRECTIONS, len(labels) // _IMAGES_A_DIRECTION, features.shape[1])
    if directions < _LEAST_DIRECTIONS:
        return groups
    unit, labels = _whitened_residuals(features, labels, directions).cpu(), labels.cpu()
    scenes = torch.arange(len(labels))
    for members in labels.argsort(stable=True).split(labels.bincount().tolist()):
        if len(members) < 2:
            continue
        cosines, others = nearest(unit[members], min(_NEIGHBOURS, len(members) - 1))
        own, rank = (cosines > _DEVIATIONS / directions**0.5).nonzero().T
        pairs = torch.stack([own, others[own, rank]], 1)[
            cosines[own, rank].argsort(descending=True)
        ]
        largest = min(_LARGEST, _LARGEST_SHARE * len(members))
        scenes[members] = members[join_pairs(pairs.tolist(), len(members), largest)]
    numbers = groups.unique(return_inverse=True)[1]
    links = torch.stack([numbers, numbers[scenes]], 1)
    joined = join_pairs(links[links[:, 0] != links[:, 1]].tolist(), int(numbers.max()) + 1)
    return torch.from_numpy(np.unique(joined, return_inverse=True)[1])[numbers]


def _whitened_residuals(features: Tensor, labels: Tensor, directions: int) -> Tensor:
    """Unit vectors ``(N, directions)`` of how each image differs from its class."""
    counts = labels.bincount()
    means = features.new_zeros(len(counts), features.shape[1]).index_add_(0, labels, features)
    means /= counts[:, None]
    step = len(labels) // _MOST_SAMPLED + 1
    sample = features[::step] - means[labels[::step]]
    variance = sample.var(0)
    scale = (variance + 0.05 * variance.mean()).clamp(min=1e-12).rsqrt()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        _, spreads, axes = torch.svd_lowrank(sample * scale, directions)
    whitening = scale[:, None] * axes / (spreads + 1e-3 * spreads[0]).clamp(min=1e-12)

    def whitened(rows: Tensor) -> Tensor:
        return F.normalize((features[rows] - means[labels[rows]]) @ whitening)

    return in_chunks(whitened, torch.arange(len(labels)), _CHUNK)
