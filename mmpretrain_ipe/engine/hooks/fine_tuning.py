"""Fine-tuning that ends no worse than the frozen model from which it starts."""

from typing import Any

import torch
from mmengine.dist import broadcast
from mmpretrain.registry import HOOKS
from torch import Tensor

from mmpretrain_ipe.engine.cross_validation import balanced_loss
from mmpretrain_ipe.engine.features import extract, gather
from mmpretrain_ipe.engine.hooks.probe import ProbeHook
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.models.heads.whitened_head import WhitenedExpertHead
from mmpretrain_ipe.preference.groups import class_recall
from mmpretrain_ipe.steering.calibration import fit_calibration


@HOOKS.register_module()
class FineTuningHook(ProbeHook):
    """Starts the head as ``ProbeHook`` does, and in the end keeps the better of two models.

    Those are the trained one, and the pretrained backbone under its probe. The held-out images
    decide, by their balanced log loss.
    """

    def __init__(self) -> None:
        super().__init__()
        self._pretrained: dict[str, Tensor] = {}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        # The checkpoint's weights are not in the model yet.
        self._pretrained = self._pretrained or _weights(runner.classifier)
        super().after_load_checkpoint(runner, checkpoint)

    def before_train(self, runner: Any) -> None:
        self._pretrained = self._pretrained or _weights(runner.classifier)
        super().before_train(runner)

    def after_train(self, runner: Any) -> None:
        model = runner.classifier.eval()
        if not (runner.has_held_out and isinstance(model.head, WhitenedExpertHead)):
            runner.logger.info("The result cannot be compared with the frozen model, so it stays.")
            return
        trained, (trained_loss, trained_text) = _weights(model), _held_out_score(runner)
        model.load_state_dict(self._pretrained)
        self.folds = self.folds or self.cross_validate(runner)
        model.head.start_as(self.folds.probe)
        frozen_loss, frozen_text = _held_out_score(runner)
        better = torch.tensor(trained_loss <= frozen_loss, device=model.device)
        broadcast(better)
        if better:
            model.load_state_dict(trained)
        runner.logger.info(
            f"On the held-out images, fine-tuning gives {trained_text}, and the frozen model "
            f"{frozen_text}. "
            + (
                "The fine-tuned model is kept."
                if better
                else "The frozen model is kept. own_data.py would train it on all images."
            )
        )


def _weights(model: IPEClassifier) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}


@torch.no_grad()
def _held_out_score(runner: Any) -> tuple[float, str]:
    """The model's balanced log loss, and its figures in words."""
    model = runner.classifier
    images = gather(extract(model, runner.val_dataloader, store=runner.feature_store))
    logits = torch.cat([model(part).cpu() for part in images["inputs"].split(1024)])
    if not logits.isfinite().all():
        return torch.inf, "no finite scores"
    labels, counts = images["labels"], model.class_counts.cpu()
    loss = balanced_loss(logits, labels, counts)
    predicted = fit_calibration(logits, labels, counts)(logits).argmax(1)
    recall = class_recall(predicted, labels, len(counts)).nanmean()
    return loss, f"a log loss of {loss:.3f} ({recall:.0%} balanced accuracy)"
