"""Temperature scaling, which makes a score of 0.9 right about nine times in ten."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

# Prior spread of the log temperature. It keeps a few easy images from making scores overconfident.
_SPREAD = 0.25


def minimise(cost: Callable[[Tensor], Tensor], size: int) -> Tensor:
    """Minimise a smooth function of ``size`` numbers, starting from zeros."""
    point = torch.zeros(size, requires_grad=True)
    optimizer = torch.optim.LBFGS([point], max_iter=50, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = cost(point)
        value.backward()
        return value

    optimizer.step(evaluate)
    return point.detach()


def balanced_log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy with equal weight for every class present. Absent classes do not compete."""
    counts = labels.bincount(minlength=logits.shape[1])
    logits = logits.masked_fill(counts == 0, -torch.inf)
    return cross_entropy(logits, labels, weight=1 / counts.clamp(min=1))


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of balanced logits ``(N, C)`` that explains held-out labels ``(N,)`` best."""

    def cost(log_temperature: Tensor) -> Tensor:
        penalty = (log_temperature / _SPREAD).square().sum() / (2 * len(labels))
        return balanced_log_loss(logits / log_temperature.exp(), labels) + penalty

    return float(minimise(cost, 1).exp())
