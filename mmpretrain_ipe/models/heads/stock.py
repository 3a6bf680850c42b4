"""Translating between batches of targets and MMPretrain's per-image ``DataSample`` objects."""

from collections.abc import Callable

import torch
from mmpretrain.models.heads import ClsHead
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn import functional as F

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.losses.logit_adjusted import LogitAdjustedLoss
from mmpretrain_ipe.steering.policy import Decision


def targets_of(data_samples: list[DataSample], num_classes: int) -> Tensor:
    """Stack the samples' labels into soft targets, shape ``(N, C)``."""
    if "gt_score" in data_samples[0]:
        return torch.stack([sample.gt_score for sample in data_samples])
    return F.one_hot(torch.cat([sample.gt_label for sample in data_samples]), num_classes).float()


def as_predictions(logits: Tensor, samples: list[DataSample] | None = None) -> list[DataSample]:
    """Give each sample, or a new one, its scores and label from logits ``(N, C)``."""
    scores = logits.softmax(1).cpu()
    return _with_predictions(scores, scores.argmax(1), samples)


def with_decision(decision: Decision, samples: list[DataSample] | None = None) -> list[DataSample]:
    """The same from a policy's decision."""
    return _with_predictions(decision.scores, decision.labels, samples)


def _with_predictions(
    scores: Tensor, labels: Tensor, samples: list[DataSample] | None
) -> list[DataSample]:
    samples = samples or [DataSample() for _ in scores]
    for sample, score, label in zip(samples, scores, labels[:, None], strict=True):
        sample.pred_score, sample.pred_label = score, label
    return samples


class StockHead:
    """Lets one of MMPretrain's own heads stand in for an ``ExpertHead`` with a single expert."""

    prior_weight = 1.0

    def __init__(self, head: nn.Module, soft_targets: bool = False) -> None:
        self.head: nn.Module = head
        self.soft_targets = soft_targets

    @property
    def prior_exponent(self) -> float:
        """The ordinary losses leave the training prior in the logits. Ours take it out."""
        adjusted = (loss for loss in self.head.modules() if isinstance(loss, LogitAdjustedLoss))
        return 1 - next((loss.tau for loss in adjusted), 0.0)

    def check(self, width: int, num_classes: int) -> None:
        """Refuse settings that would fail in the first step, or score classes that do not exist."""
        if width != num_classes and not any(True for _ in self.head.parameters()):
            raise UserError(
                f"{type(self.head).__name__} has no classifier, and gets {width} values for "
                f"{num_classes} classes. Use LinearClsHead."
            )
        if not (isinstance(self.head, ClsHead) and self.head.cal_acc):
            return
        if self.soft_targets:
            raise UserError(
                "the head's cal_acc cannot score mixed images. Remove it, or set "
                "data_preprocessor.mixing=None."
            )
        if (k := int(torch.tensor(self.head.topk).max())) > num_classes:
            raise UserError(
                f"the head's topk is {k}, but there are {num_classes} classes. Lower it."
            )

    def experts(self, features: Tensor) -> Callable[[Tensor], Tensor]:
        """Return vector -> logits ``(1, N, C)``; the vector changes nothing here."""
        logits = self.head(_as_stock_input(features))[None]
        return lambda vector: logits

    def losses(self, features: Tensor, targets: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The head's own losses against targets ``(N, C)``, and its logits ``(1, N, C)``."""
        samples = [DataSample(gt_label=label) for label in targets.argmax(1, keepdim=True)]
        if self.soft_targets:
            for sample, scores in zip(samples, targets, strict=True):
                sample.gt_score = scores
        # Heads do not return their logits with the loss, and a second pass would redraw dropout.
        logits: list[Tensor] = []
        with self.head.register_forward_hook(lambda _module, _args, out: logits.append(out)):
            losses = self.head.loss(_as_stock_input(features), samples)  # type: ignore[operator]
        return losses, (logits[0] if logits else self.head(_as_stock_input(features)))[None]


def _as_stock_input(features: Tensor) -> tuple[Tensor]:
    return (features.mean(1) if features.ndim == 3 else features,)
