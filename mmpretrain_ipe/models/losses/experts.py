"""Losses across the experts of one model."""

from torch import Tensor
from torch.nn import functional as F


def smooth_tchebycheff(losses: Tensor, mu: float) -> Tensor:
    """A soft maximum of the experts' losses ``(E,)``, which nears the true one as ``mu`` falls."""
    return mu * (losses / mu).logsumexp(0)


def expert_distillation(logits: Tensor, temperature: float) -> Tensor:
    """T² times the KL divergence of each expert's logits ``(E, N, C)`` from their detached mean."""
    students = (logits / temperature).log_softmax(-1)
    teacher = (logits.detach().mean(0) / temperature).log_softmax(-1).expand_as(students)
    divergence = F.kl_div(students, teacher, reduction="none", log_target=True)
    return temperature**2 * divergence.sum(-1).mean()
