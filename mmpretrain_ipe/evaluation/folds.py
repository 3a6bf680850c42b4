"""Cross-validation in which no group of images is in two folds."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

#: Maps features ``(N, D)`` to scores ``(N, C)``, or to those of several models ``(N, K, C)``.
Scorer = Callable[[Tensor], Tensor]
FOLDS = 5


def grouped_folds(labels: Tensor, groups: Tensor, count: int = FOLDS) -> Tensor:
    """Deal whole groups out to folds, so that each class is spread as evenly as it can be.

    scikit-learn's ``StratifiedGroupKFold`` has the same aim, and takes minutes for 100,000 groups.

    Args:
        labels: Shape ``(N,)``.
        groups: Equal for the images of one group, shape ``(N,)``.

    Returns:
        Each image's fold from 0 to ``count - 1``, shape ``(N,)``.
    """
    classes = labels.cpu().numpy()
    numbers = np.unique(groups.cpu().numpy(), return_inverse=True)[1]
    cells, sizes = np.unique(np.stack([numbers, classes], 1), axis=0, return_counts=True)
    spread = np.bincount(cells[:, 1]).tolist()
    contents: list[dict[int, int]] = [{} for _ in range(numbers.max() + 1)]
    for (group, label), size in zip(cells.tolist(), sizes.tolist(), strict=True):
        contents[group][label] = size
    rarest = [min(content, key=spread.__getitem__) for content in contents]
    # Rare classes choose first, and large groups before the small ones that even them out.
    order = np.random.default_rng(0).permutation(len(contents)).tolist()
    order.sort(key=lambda group: (spread[rarest[group]], -contents[group][rarest[group]]))
    filled, totals = [[0] * count for _ in spread], [0] * count
    folds = np.zeros(len(contents), dtype=np.int64)
    for group in order:
        folds[group] = fold = min(zip(filled[rarest[group]], totals, range(count), strict=True))[2]
        for label, size in contents[group].items():
            filled[label][fold] += size
            totals[fold] += size
    return torch.from_numpy(folds[numbers]).to(labels.device)


def out_of_fold(
    features: Tensor,
    labels: Tensor,
    folds: Tensor,
    fit: Callable[[Tensor, Tensor], Scorer],
    models: tuple[int, ...] = (),
) -> tuple[Tensor, Tensor]:
    """Score each image with a model that was fitted to the other folds.

    A class that lies in a single fold is always trained on, and never scored.

    Args:
        features: Shape ``(N, ...)``.
        labels: Shape ``(N,)``, with every class from 0 to the last present.
        folds: Shape ``(N,)``. An image in fold -1 is always trained on.
        fit: Takes features and their labels.
        models: ``(K,)`` if a scorer gives the scores of K models.

    Returns:
        On the CPU, the scores ``(N, *models, C)``, and whether each image has any ``(N,)``.
    """
    num_classes = int(labels.max()) + 1
    scores = torch.zeros(len(labels), *models, num_classes)
    scored = torch.zeros(len(labels), dtype=torch.bool)
    for fold in folds[folds >= 0].unique():
        elsewhere = labels[folds != fold].bincount(minlength=num_classes)
        held = (folds == fold) & (elsewhere[labels] > 0)
        if held.any():
            scorer = fit(features[~held], labels[~held])
            with torch.no_grad():
                scores[held.cpu()] = scorer(features[held]).cpu()
            scored |= held.cpu()
    return scores, scored
