"""``auto``: the preference vector that explains a set of unlabelled images best.

EM over all classes overfits, and any estimate inherits the classifier's own lean toward frequent
classes. So only a tilt and a bend are estimated, after that lean is measured on held-out images.
"""

import torch
from torch import Tensor

from mmpretrain_ipe.preference.prior import group_shares
from mmpretrain_ipe.preference.temperature import balanced_log_loss, minimise

# What one unit of tilt and of bend adds to log r: each is one standard deviation of the prior.
_DIRECTIONS = torch.tensor([[1.0, 0.0, -1.0], [-0.1, 0.2, -0.1]])


def estimate_vector(
    logits: Tensor, positions: Tensor, held_out: tuple[Tensor, Tensor] | None
) -> Tensor:
    """Estimate r from unlabelled images, shrunk toward the uniform vector.

    Args:
        logits: Calibrated logits under the uniform preference, shape ``(N, C)``.
        positions: Each class's place from 0 (most frequent) to 1 (rarest), shape ``(C,)``.
        held_out: The same logits for held-out images, and their labels.

    Returns:
        Shape ``(3,)``.
    """
    basis = group_shares(positions) @ _DIRECTIONS.T
    if held_out is not None:
        known, labels = held_out
        lean = minimise(
            lambda x: balanced_log_loss(known + basis @ x, labels) + _penalty(x, len(labels)), 2
        )
        logits = logits + basis @ lean
    posterior = logits.softmax(1)

    def cost(x: Tensor) -> Tensor:
        return -(posterior @ (basis @ x).softmax(0)).log().mean() + _penalty(x, len(posterior))

    return (minimise(cost, 2) @ _DIRECTIONS).softmax(0)


def _penalty(x: Tensor, num_images: int) -> Tensor:
    return x.square().sum() / (2 * num_images)
