"""Translating between batches of targets and MMPretrain's per-image ``DataSample`` objects."""

from collections.abc import Callable

import torch
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.nn import functional as F


def targets_of(data_samples: list[DataSample], num_classes: int) -> Tensor:
    """Stack the samples' labels into soft targets, shape ``(N, C)``."""
    if "gt_score" in data_samples[0]:
        return torch.stack([sample.gt_score for sample in data_samples])
    return F.one_hot(torch.cat([sample.gt_label for sample in data_samples]), num_classes).float()


class StockHead:
    """Lets one of MMPretrain's own heads stand in for an ``ExpertHead`` with a single expert."""

    prior_weight = 1.0

    def __init__(self, head: nn.Module, soft_targets: bool = False) -> None:
        self.head: nn.Module = head
        self.soft_targets = soft_targets

    def experts(self, features: Tensor) -> Callable[[Tensor], Tensor]:
        """Return vector -> logits ``(1, N, C)``; the vector changes nothing here."""
        logits = self.head(_single(features))[None]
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
            losses = self.head.loss(_single(features), samples)  # type: ignore[operator]
        return losses, (logits[0] if logits else self.head(_single(features)))[None]


def _single(features: Tensor) -> tuple[Tensor]:
    return (features.mean(1) if features.ndim == 3 else features,)
