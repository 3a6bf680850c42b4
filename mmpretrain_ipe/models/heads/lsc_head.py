"""Label shift correction (Wei et al., ICML 2024) on NCL's experts (Li et al., CVPR 2022)."""

from collections.abc import Sequence

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.heads.linear_head import LinearExpertHead
from mmpretrain_ipe.preference.prior import class_positions

# The authors' constants for 100 classes, as shares of the classes.
_HEAD_BELOW, _TAIL_FROM = 0.36, 0.7
_SKEWED = 1.5
_ENOUGH_ACCURACY = 0.8
_ESTIMATOR_EPOCHS, _ESTIMATOR_BATCH = 100, 1024
# The estimator has 12 x classes x classes weights.
_MOST_CLASSES = 2000


def collaborative_loss(logits: Tensor, targets: Tensor, weight: float) -> Tensor:
    """The experts' summed cross-entropy, plus ``weight`` times the KL between each ordered pair.

    Args:
        logits: Shape ``(E, N, C)``.
        targets: Soft targets, shape ``(N, C)``.
    """
    logs = logits.log_softmax(-1)
    divergences = logs.exp()[:, None] * (logs[:, None] - logs)
    return (weight * divergences.sum() - (targets * logs).sum()) / len(targets)


def top_logits(logits: Tensor, k: int) -> Tensor:
    """Zero all but the k highest of logits ``(..., C)``."""
    values, places = logits.topk(k)
    return torch.zeros_like(logits).scatter_(-1, places, values)


@MODELS.register_module()
class LSCHead(LinearExpertHead):
    """Linear experts that teach each other, and an MLP that estimates a test set's class prior.

    ``IPERunner`` trains that estimator after the last epoch, and ``LSCTestLoop`` uses it.

    Args:
        distillation: Weight of the KL divergences between the experts.
        hard_share: The share of the classes, the label among them, in the loss on hard classes.

    Attributes:
        top_ks: For each expert, how many of an image's logits the estimator reads. The authors try
            larger numbers on the test images, but it has never seen such inputs, and can then
            put nearly the whole prior on the tail.
    """

    log_counts: Tensor
    positions: Tensor
    top_ks: Tensor

    def __init__(
        self,
        in_channels: int,
        class_counts: Sequence[int],
        num_experts: int = 3,
        distillation: float = 0.3,
        hard_share: float = 0.3,
    ) -> None:
        if (classes := len(class_counts)) > _MOST_CLASSES:
            raise UserError(f"LSCHead takes up to {_MOST_CLASSES:,} classes, not {classes:,}.")
        super().__init__(in_channels, class_counts, (1.0,) * num_experts, distillation=distillation)
        self.hard_classes = min(classes, max(2, round(hard_share * classes)))
        self.register_buffer("top_ks", torch.ones(num_experts, dtype=torch.long))
        counts = torch.tensor(class_counts)
        self.register_buffer("log_counts", counts.clamp(min=1).log(), persistent=False)
        self.register_buffer("positions", class_positions(counts), persistent=False)
        self.estimator = nn.Sequential(
            nn.Linear(num_experts * classes, 3 * classes),
            nn.ReLU(),
            nn.Linear(3 * classes, classes),
        )
        self.estimator.requires_grad_(False)

    def losses(
        self, feats: Tensor | Sequence[Tensor], targets: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        logits = self.training_logits(feats)
        adjusted = logits + self.log_counts
        hardest = torch.where(targets > 0, torch.inf, adjusted[0]).topk(self.hard_classes).indices
        hard = adjusted * torch.zeros_like(targets).scatter_(1, hardest, 1.0)
        return {
            "loss": collaborative_loss(adjusted, targets, self.distillation),
            "loss_hard": collaborative_loss(hard, targets, self.distillation),
        }, logits

    def fit_estimator(self, features: Tensor, labels: Tensor) -> None:
        """Learn the priors of forward and backward tails from training features and labels.

        A tail's input is the prior-weighted mean of the classes' inputs: a resample's expectation.
        """
        with torch.no_grad():
            logits = self.training_logits(features)
            self.top_ks.copy_(torch.tensor([self._least_k(each, labels) for each in logits]))
            top = self._estimator_inputs(logits)
            classes = len(self.positions)
            means = top.new_zeros(classes, top.shape[1]).index_add_(0, labels, top)
            means /= labels.bincount(minlength=classes).clamp(min=1)[:, None]
            slopes = torch.arange(10, 1001, device=means.device).div(10).log()
            priors = (torch.cat([-slopes, slopes])[:, None] * self.positions).softmax(1)
            inputs = priors @ means
        optimizer = torch.optim.Adam(self.estimator.requires_grad_().parameters(), lr=1e-3)
        for _ in range(_ESTIMATOR_EPOCHS):
            for batch in torch.randperm(len(priors)).split(_ESTIMATOR_BATCH):
                optimizer.zero_grad()
                F.cross_entropy(self.estimator(inputs[batch]), priors[batch]).backward()
                optimizer.step()
        self.estimator.requires_grad_(False)

    def _estimator_inputs(self, logits: Tensor) -> Tensor:
        """The top logits of experts ``(E, N, C)``, side by side, shape ``(N, E * C)``."""
        return torch.cat(list(map(top_logits, logits, self.top_ks.tolist(), strict=True)), 1)

    def _least_k(self, logits: Tensor, labels: Tensor) -> int:
        """The least k whose top-k accuracy suffices, with the classes weighted as in training."""
        ranks = (logits > logits.gather(1, labels[:, None])).sum(1)
        weights = self.log_counts.exp()[labels] / labels.bincount()[labels]
        accuracies = ranks.bincount(weights).cumsum(0) / weights.sum()
        return int((accuracies <= _ENOUGH_ACCURACY).sum()) + 1

    @torch.no_grad()
    def estimate_prior(self, features: Tensor) -> Tensor:
        """log q ``(C,)`` for the features of unlabelled images: uniform unless clearly skewed."""
        scores = self.estimator(self._estimator_inputs(self.training_logits(features)).mean(0))
        prior = scores.softmax(0)
        in_head, in_tail = self.positions < _HEAD_BELOW, self.positions >= _TAIL_FROM
        head, tail = prior[in_head].mean(), prior[in_tail].mean()
        medium = prior[~in_head & ~in_tail].mean().nan_to_num()
        skewed = head > max(medium, _SKEWED * tail) or tail > max(medium, _SKEWED * head)
        return (scores if skewed else torch.zeros_like(scores)).log_softmax(0)
