"""Telling images that are unlike all known ones, of which a classifier's scores say nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.preference.groups import place_in_class

#: About this share of the images that are like the known ones is flagged even so.
FALSE_FLAGS = 0.01
# The references stay within this many images, and this many numbers: 8 MB in model.pth.
_MOST_REFERENCES, _MOST_VALUES = 4096, 2**22
_LEAST_GROUPS = 3
_CHUNK = 1024


@dataclass(frozen=True)
class Familiarity:
    """Flags the features whose cosine distance from every reference is above a limit.

    Attributes:
        centre: Is subtracted first, shape ``(D,)``.
        references: Unit vectors, shape ``(M, D)``.
    """

    centre: Tensor
    references: Tensor
    limit: float

    def cosines(self, features: Tensor) -> Tensor:
        """Map features ``(N, ...)`` to ``(N, M)``, on the CPU."""
        return F.normalize(features.flatten(1).float().cpu() - self.centre) @ self.references.T

    def is_unfamiliar(self, features: Tensor) -> Tensor:
        """Map features ``(N, ...)`` to flags ``(N,)``."""
        return 1 - self.cosines(features).amax(1) > self.limit

    def state(self) -> dict[str, Any]:
        """Plain data for ``model.pth``."""
        return vars(self) | {"references": self.references.half()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Familiarity":
        """The reverse of :meth:`state`."""
        return cls(state["centre"], state["references"].float(), state["limit"])


def fit_familiarity(
    features: Tensor, labels: Tensor, groups: Tensor
) -> tuple[Familiarity | None, Tensor | None]:
    """Set the limit by how far known images lie from the references of other groups.

    Args:
        features: Shape ``(N, ...)``.
        labels: Shape ``(N,)``.
        groups: Shape ``(N,)``.

    Returns:
        The test, and the images ``(N,)`` that it would flag if they were new. With too few
        groups, None for both.
    """
    if (num_groups := len(groups.unique())) < _LEAST_GROUPS:
        return None, None
    features = features.flatten(1).cpu()
    chosen = _varied_sample(labels, groups)[
        : min(_MOST_REFERENCES, _MOST_VALUES // features.shape[1])
    ]
    centre = features[chosen].float().mean(0)
    test = Familiarity(centre, F.normalize(features[chosen] - centre).half().float(), math.inf)
    parts = zip(features.split(_CHUNK), groups.split(_CHUNK), strict=True)
    distances = 1 - torch.cat(
        [
            test.cosines(x).masked_fill_(own[:, None] == groups[chosen], -1).amax(1)
            for x, own in parts
        ]
    )
    # Among few images the quantile falls short, and a normal prediction bound does not.
    margin = stdtrit(num_groups - 1, 1 - FALSE_FLAGS) * math.sqrt(1 + 1 / num_groups)
    bound = distances.mean() + margin * distances.std()
    limit = float(max(distances.quantile(1 - FALSE_FLAGS, interpolation="higher"), bound))
    return replace(test, limit=limit), distances > limit


def _varied_sample(labels: Tensor, groups: Tensor) -> Tensor:
    """An order of the images in which the classes take turns, and no group repeats too early."""
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    order = order[place_in_class(groups[order]).argsort(stable=True)]
    return order[place_in_class(labels[order]).argsort(stable=True)]
