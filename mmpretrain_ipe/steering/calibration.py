"""Calibration: softmax(a·z + b·log n + c), which also takes out the prior of the training set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

# Prior spread of log a. It keeps a few easy images from making scores overconfident. Its tails are
# heavy, because another model's scores may be on any scale.
_SCALE_SPREAD = 0.25
_PRIOR_SPREAD = 1.0
# The labelled images choose among these spreads of c, and so how strong its ridge penalty is.
_BIAS_SPREADS = (0.0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
# The log-likelihood that a bias by class must be expected to gain before it is fitted.
_LEAST_EVIDENCE = 1.0
_MOST_LOG_SCALE = 15.0


@dataclass(frozen=True)
class Calibration:
    """Turns logits into those of classes that are equally common.

    Attributes:
        temperature: Divisor of the logits.
        bias: Added after that, shape ``(C,)``.
    """

    temperature: float
    bias: Tensor

    def __call__(self, logits: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """Calibrate logits ``(N, C)``, and add ``shift`` ``(C,)`` in the same pass."""
        offset = self.bias.to(logits.device) + torch.as_tensor(shift, device=logits.device)
        return torch.add(offset, logits, alpha=1 / self.temperature)


def minimise(
    cost: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray
) -> np.ndarray:
    """Minimise a smooth function that gives its value and gradient, on a scale of about 1."""
    options = dict(maxiter=40, ftol=1e-6, gtol=1e-2)
    return minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x


def centred_log_counts(counts: Tensor) -> Tensor:
    """log n less its mean, shape ``(C,)``. A class without images counts as one image."""
    logs = counts.float().clamp(min=1).log()
    return logs - logs.mean()


def fit_calibration(
    logits: Tensor,
    labels: Tensor,
    counts: Tensor,
    prior_exponent: float = 0.0,
    temperature: bool = True,
    class_bias: bool = True,
) -> Calibration:
    """Fit the calibration that explains the labels best.

    Args:
        logits: Shape ``(N, C)``.
        labels: Shape ``(N,)``. A class without any gets no c, and does not compete.
        counts: Training images of each class, shape ``(C,)``.
        prior_exponent: How many times log n is known to be in the logits. The fit starts there.
        temperature: Whether to fit a.
        class_bias: Whether to fit b and c.
    """
    log_counts = centred_log_counts(counts)
    fit = _Fit(logits - prior_exponent * log_counts, labels, log_counts * class_bias, temperature)
    fit.solve(0.0)
    for _ in range(2 * class_bias):
        if (spread := fit.best_spread()) == fit.spread:
            break
        fit.solve(spread)
    scale = float(np.exp(fit.log_scale))
    bias = torch.from_numpy(fit.offsets()).float() - scale * prior_exponent * log_counts
    return Calibration(1 / scale, bias)


class _Fit:
    """Penalised maximum likelihood for log a, b and c."""

    def __init__(
        self, logits: Tensor, labels: Tensor, log_counts: Tensor, scale_is_free: bool
    ) -> None:
        self.logits = logits - logits.amax(1, keepdim=True)
        self.labels, self.log_counts = labels, log_counts.double().numpy()
        self.own = float(self.logits.gather(1, labels[:, None]).sum(dtype=torch.float64))
        found = labels.bincount(minlength=logits.shape[1])
        self.found, self.log_mix = found.double().numpy(), found.log()
        self.log_scale = self.slope = self.spread = 0.0
        self.bias = np.zeros(len(found))
        self.scale_is_free = scale_is_free

    def offsets(self) -> np.ndarray:
        """b·log n + c."""
        return self.slope * self.log_counts + self.bias

    def _shifted(self) -> Tensor:
        offsets = torch.from_numpy(self.offsets()).float() + self.log_mix
        return torch.add(offsets, self.logits, alpha=np.exp(self.log_scale))

    def _surplus(self) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood's gradient and curvature by each class's bias."""
        chances = self._shifted().softmax(1)
        expected, squares = chances.sum(0).double(), chances.square_().sum(0).double()
        return self.found - expected.numpy(), (expected - squares).clamp(min=0).numpy()

    def best_spread(self) -> float:
        """The spread of c under which the labels are likeliest, by Laplace's approximation."""
        gradient, curvature = self._surplus()
        pull = gradient + curvature * self.bias

        def evidence(spread: float) -> float:
            shrunk = 1 + spread**2 * curvature
            gain = ((pull * spread) ** 2 / shrunk - np.log(shrunk)).sum() / 2
            return gain - _LEAST_EVIDENCE * (spread > 0)

        return max(_BIAS_SPREADS, key=evidence)

    def solve(self, spread: float) -> None:
        """Fit with this spread of c. Each number is scaled by its curvature, for few steps."""
        self.spread = spread
        root = len(self.labels) ** -0.5
        bias_unit = (
            spread / np.sqrt(1 + spread**2 * self._surplus()[1]) if spread else 0 * self.bias
        )
        units = np.r_[root * self.scale_is_free, root, bias_unit]
        start = np.r_[self.log_scale, self.slope, self.bias * (spread > 0)]

        def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
            self._move_to(start + step * units)
            value, gradient = self._cost()
            return value, gradient * units

        self._move_to(start + minimise(cost, np.zeros(len(start))) * units)

    def _move_to(self, point: np.ndarray) -> None:
        self.log_scale = float(np.clip(point[0], -_MOST_LOG_SCALE, _MOST_LOG_SCALE))
        self.slope, self.bias = point[1], point[2:]

    def _cost(self) -> tuple[float, np.ndarray]:
        logs = self._shifted().log_softmax(1)
        loss = -float(logs.gather(1, self.labels[:, None]).sum(dtype=torch.float64))
        # Without the clamp, tiny chances would be denormal numbers, which are slow.
        chances = logs.clamp_(min=-60).exp_()
        excess = chances.sum(0).double().numpy() - self.found
        mean = float(chances.mul_(self.logits).sum(1).sum(dtype=torch.float64))
        far = 1 + (self.log_scale / _SCALE_SPREAD) ** 2 / 8
        ridge = self.bias / self.spread**2 if self.spread else 0 * self.bias
        penalty = 4 * np.log(far) + (self.slope / _PRIOR_SPREAD) ** 2 / 2 + ridge @ self.bias / 2
        by_scale = np.exp(self.log_scale) * (mean - self.own)
        by_scale += self.log_scale / _SCALE_SPREAD**2 / far
        by_slope = excess @ self.log_counts + self.slope / _PRIOR_SPREAD**2
        return loss + penalty, np.r_[by_scale, by_slope, excess + ridge]
