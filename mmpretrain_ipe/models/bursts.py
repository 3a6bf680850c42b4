"""Cross-validation that keeps each burst of near-duplicate photos within one fold.

A random split leaves a twin of nearly every held-out photo in training. The model then looks
flawless, and a temperature fitted there can make it overconfident on the next scene.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.models.probe import Probe

_FOLDS = 4
# A burst's photos are on average this close, as a share of the mean distance within their class.
_RADIUS = 0.65
# Clustering takes the square of a class's size, and a probe gains little from more images.
_MOST_OF_A_CLASS = 1000
# Further folds are skipped once the logits hold this many numbers.
_ENOUGH_CELLS = 2**22


def find_bursts(features: Tensor) -> np.ndarray:
    """Number the bursts among one class's centred features ``(N, D)`` from 0, shape ``(N,)``."""
    if len(features) < 2:
        return np.zeros(len(features), dtype=np.int64)
    unit = F.normalize(features)
    distances = squareform((1 - unit @ unit.T).clamp(min=0).cpu().numpy(), checks=False)
    return fcluster(linkage(distances, "average"), _RADIUS * distances.mean(), "distance") - 1


def burst_folds(features: Tensor, labels: Tensor) -> Tensor:
    """Deal each class's bursts out evenly. Gives each image's fold, or -1 if it is not needed."""
    centre, random = features.mean(0), np.random.default_rng(0)
    folds = np.full(len(labels), -1)
    for label in labels.unique():
        members = random.permutation((labels == label).nonzero()[:, 0].cpu().numpy())
        members = members[:_MOST_OF_A_CLASS]
        bursts = find_bursts(features[members] - centre)
        sizes, filled, order = np.bincount(bursts), np.zeros(_FOLDS), random.permutation(_FOLDS)
        for burst in np.argsort(-sizes, kind="stable"):
            emptiest = filled.argmin()
            filled[emptiest] += sizes[burst]
            folds[members[bursts == burst]] = order[emptiest]
    return torch.from_numpy(folds).to(labels.device)


def cross_validate(
    features: Tensor, labels: Tensor, fit: Callable[[Tensor, Tensor], Probe]
) -> tuple[Tensor, Tensor]:
    """Score images with probes that have seen nothing of their bursts.

    A class that is a single burst is always trained on, and never scored.

    Returns:
        Cosines ``(M, C)`` and labels ``(M,)`` on the CPU. M may be 0.
    """
    folds, num_classes = burst_folds(features, labels), int(labels.max()) + 1
    cosines, truth = torch.zeros(0, num_classes), torch.zeros(0, dtype=torch.long)
    for fold in range(_FOLDS):
        elsewhere = labels[(folds >= 0) & (folds != fold)].bincount(minlength=num_classes)
        held = (folds == fold) & (elsewhere[labels] > 0)
        if held.any() and cosines.numel() < _ENOUGH_CELLS:
            kept = (folds >= 0) & ~held
            probe = fit(features[kept], labels[kept])
            cosines = torch.cat([cosines, probe.cosines(features[held]).cpu()])
            truth = torch.cat([truth, labels[held].cpu()])
    return cosines, truth
