"""``auto``: the class mix that explains a set of unlabelled images best.

Plain EM over all classes overfits. So a smooth mix of three numbers is fitted first, and EM moves
single classes away from it only as far as the images show more scatter than chance would.
"""

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.preference.prior import group_shares
from mmpretrain_ipe.steering.calibration import minimise

# What one unit of tilt and of bend adds to log r: each is one standard deviation of the prior.
_DIRECTIONS = torch.tensor([[1.0, 0.0, -1.0], [-0.1, 0.2, -0.1]])
_EM_STEPS = 100


def estimate_mix(logits: Tensor, usual: Tensor, positions: Tensor, num_labelled: int) -> Tensor:
    """Estimate each class's share of some images.

    Args:
        logits: Calibrated logits for equally common classes, shape ``(N, C)``.
        usual: The mix of the labelled images, shape ``(C,)``.
        positions: Each class's place from 0 (most frequent) to 1 (rarest), shape ``(C,)``.
        num_labelled: How many images the calibration rests on. Its errors look like a shift.

    Returns:
        Shape ``(C,)``.
    """
    likelihood = logits.log_softmax(1).clamp_(min=-60).exp_()
    smooth = _smooth_mix(likelihood, usual, positions)
    chance = 1 + len(logits) / num_labelled if num_labelled else 2.0
    variance = _relative_variance(likelihood, smooth, chance)
    if variance <= 0:
        return smooth
    # Each class's share is the smooth one times a gamma variable with a mean of 1.
    strength, mix = chance / variance, smooth
    for _ in range(_EM_STEPS):
        before = mix
        mix = (_expected_counts(likelihood, mix) + strength) / (len(logits) + strength / smooth)
        mix = mix / mix.sum()
        if (mix - before).abs().sum() < 1e-4:
            break
    return mix


def _expected_counts(likelihood: Tensor, mix: Tensor) -> Tensor:
    return mix * ((likelihood @ mix.float()).reciprocal() @ likelihood)


def _smooth_mix(likelihood: Tensor, usual: Tensor, positions: Tensor) -> Tensor:
    """The usual mix, tilted to the head or the tail, bent in the middle, and flattened."""
    logs, count = usual.log(), len(likelihood)
    basis = torch.cat([group_shares(positions) @ _DIRECTIONS.T, (logs - logs.mean())[:, None]], 1)
    unit = count**-0.5

    def mix_at(point: np.ndarray) -> Tensor:
        return (logs + basis @ torch.from_numpy(point)).softmax(0).clamp(min=1e-12)

    def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
        mix, point = mix_at(step * unit), step * unit
        loss = -float((likelihood @ mix.float()).log().sum(dtype=torch.float64))
        gradient = (count * mix - _expected_counts(likelihood, mix)) @ basis
        return loss + point @ point / 2, (gradient.numpy() + point) * unit

    return mix_at(minimise(cost, np.zeros(3)) * unit)


def _relative_variance(likelihood: Tensor, mix: Tensor, chance: float) -> float:
    """How far single classes scatter around a mix beyond chance, from the score statistics."""
    posterior = likelihood * mix.float()
    posterior /= posterior.sum(1, keepdim=True)
    surplus = posterior.sum(0) - len(posterior) * mix
    # With few images a class may have none, and the second term is then the only sign of its noise.
    information = torch.maximum(len(posterior) * posterior.var(0, correction=0), mix)
    scatter = (surplus.square() / information).sum() - chance * len(mix)
    return float(scatter / information.sum())
