"""``auto``: the class mix that explains a set of unlabelled images best.

Plain EM over all classes overfits, and takes the calibration's errors for a shift. So the estimate
leaves the labelled images' mix in two steps, each only as far as the evidence goes: first to a
smooth mix of three numbers, and then by EM to single classes' shares.
"""

import math

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from mmpretrain_ipe.preference.prior import group_shares
from mmpretrain_ipe.steering.calibration import minimise

# What one unit of tilt and of bend adds to log r: each is one standard deviation of the prior.
_DIRECTIONS = torch.tensor([[1.0, 0.0, -1.0], [-0.1, 0.2, -0.1]])
_EM_STEPS, _MATCHING_STEPS = 60, 10
# The log-likelihood that a step must gain to be taken half of the way.
_EVIDENCE = 1.5
# EM adds this many images to each class, in units of the sampling noise, so that none vanishes.
_LEAST_IMAGES = 2.0
# The labelled images show EM's bias, but with noise of their own, so half of it is taken out.
_BIAS_SHARE = 0.5


def estimate_mix(
    logits: Tensor, usual: Tensor, positions: Tensor, labelled: tuple[Tensor, Tensor, Tensor] | None
) -> Tensor:
    """Estimate each class's share of some images.

    Args:
        logits: Calibrated logits for equally common classes, shape ``(N, C)``.
        usual: The mix of the labelled images, shape ``(C,)``.
        positions: Each class's place from 0 (most frequent) to 1 (rarest), shape ``(C,)``.
        labelled: Their logits ``(L, C)``, labels ``(L,)`` and groups ``(L,)``, if there are any.

    Returns:
        Shape ``(C,)``.
    """
    likelihood = _likelihood(logits)
    known = None if labelled is None else _likelihood(labelled[0])
    smooth, trust, noise = usual, None, 2.0
    for last in (False, False, True):
        if labelled is not None and known is not None:
            noise = 1 + len(logits) / _independent_images(*labelled[1:], smooth)
            # What the calibration leaves of a lean toward some classes would look like a shift.
            for _ in range(_MATCHING_STEPS):
                lean = _bias(known, labelled[1], smooth).float()
                known, likelihood = known.div_(lean), likelihood.div_(lean)
        if not last:
            found, evidence = _smooth_mix(likelihood, usual, positions, noise)
            trust = _trust(evidence) if trust is None else trust
            smooth = torch.lerp(usual, found, trust)
    variance, evidence = _scatter(likelihood, smooth, noise)
    if not variance:
        return smooth
    if labelled is not None:
        # The less a model confuses its classes, the less its estimate leans on the calibration.
        wrong = float((labelled[0].argmax(1) != labelled[1]).float().mean())
        noise = 1 + (noise - 1) * min(1.0, 2 * wrong)
    prior, mix = noise * (_LEAST_IMAGES + len(usual) * smooth / variance), smooth
    for _ in range(_EM_STEPS):
        before, counts = mix, _expected_counts(likelihood, mix)
        if labelled is not None and known is not None:
            counts *= _bias(known, labelled[1], mix) ** -_BIAS_SHARE
        mix = (counts + prior) / (counts + prior).sum()
        if (mix - before).abs().sum() < 1e-3:
            break
    return torch.lerp(smooth, mix, _trust(evidence))


def _likelihood(logits: Tensor) -> Tensor:
    return logits.log_softmax(1).clamp_(min=-60).exp_()


def _independent_images(labels: Tensor, groups: Tensor, mix: Tensor) -> float:
    """What the labelled images are worth once weighted to a mix, by Kish's effective size."""
    weights = groups.bincount((mix / labels.bincount(minlength=len(mix)))[labels])
    return float(weights.sum() ** 2 / weights.square().sum())


def _trust(evidence: float) -> float:
    return float(expit(2 * (evidence - _EVIDENCE)))


def _bias(likelihood: Tensor, labels: Tensor, mix: Tensor) -> Tensor:
    """The ratio of expected to true counts ``(C,)``, on the labelled images weighted to a mix."""
    found = labels.bincount(minlength=len(mix))
    weights = (len(labels) * mix / found)[labels].float()
    expected = mix * ((weights / (likelihood @ mix.float())) @ likelihood)
    return torch.where(found > 0, (expected + 1) / (len(labels) * mix + 1), 1.0)


def _expected_counts(likelihood: Tensor, mix: Tensor) -> Tensor:
    return mix * ((likelihood @ mix.float()).reciprocal() @ likelihood)


def _smooth_mix(
    likelihood: Tensor, usual: Tensor, positions: Tensor, noise: float
) -> tuple[Tensor, float]:
    """The usual mix, tilted, bent in the middle and flattened, and the evidence for that."""
    logs, count = usual.log(), len(likelihood)
    basis = torch.cat([group_shares(positions) @ _DIRECTIONS.T, (logs - logs.mean())[:, None]], 1)
    unit = (noise / count) ** 0.5

    def mix_at(point: np.ndarray) -> Tensor:
        return (logs + basis @ torch.from_numpy(point)).softmax(0).clamp(min=1e-12)

    def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
        mix, point = mix_at(step * unit), step * unit
        loss = -float((likelihood @ mix.float()).log().sum(dtype=torch.float64))
        gradient = (count * mix - _expected_counts(likelihood, mix)) @ basis
        return loss / noise + point @ point / 2, (gradient.numpy() / noise + point) * unit

    best = minimise(cost, np.zeros(3))
    return mix_at(best * unit), cost(0 * best)[0] - cost(best)[0]


def _scatter(likelihood: Tensor, mix: Tensor, noise: float) -> tuple[float, float]:
    """How far single classes scatter around a mix beyond chance, from the score statistics.

    Returns:
        The relative variance of their shares, and the log-likelihood that it gains.
    """
    posterior = likelihood * mix.float()
    posterior /= posterior.sum(1, keepdim=True)
    surplus, free = posterior.sum(0) - len(posterior) * mix, len(mix) - 1
    # With few images a class may have none, and the second term is then the only sign of its noise.
    information = torch.maximum(len(posterior) * posterior.var(0, correction=0), mix)
    excess = max(1.0, float((surplus.square() / information).sum()) / (noise * free))
    variance = (excess - 1) * noise * free / float(information.sum())
    return variance, free / 2 * (excess - 1 - math.log(excess))
