"""What two-stage methods do between the last epoch and calibration."""

from collections.abc import Iterator
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.runner import set_random_seed
from torch import Tensor

from mmpretrain_ipe.datasets.loaders import stream_of
from mmpretrain_ipe.datasets.sampler import ClassBalancedSampler
from mmpretrain_ipe.engine.features import extract, gather
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.heads.lsc_head import LSCHead
from mmpretrain_ipe.models.heads.two_stage import CRTHead, TauNormHead
from mmpretrain_ipe.utils.processes import broadcast_state


def check_second_stage(runner: Any) -> None:
    """Refuse before training what would fail after it."""
    head = runner.classifier.head
    if isinstance(head, TauNormHead) and head.tau is None and not runner.has_held_out:
        raise UserError(
            "τ-norm chooses τ on held-out images, and there are none. Set model.head.tau, or "
            "data_source.val_share."
        )


def run_second_stage(runner: Any) -> None:
    """Finish the head, if it is of a two-stage method. A resumed run gets the same result."""
    model = runner.classifier
    if not isinstance(head := model.head, CRTHead | TauNormHead | LSCHead):
        return
    set_random_seed(runner.seed)
    model.eval()
    if isinstance(head, CRTHead):
        _retrain(runner, head)
    elif isinstance(head, TauNormHead):
        _normalise(runner, head)
    else:
        runner.logger.info("Second stage: training the estimator of the class prior.")
        features, labels = zip(*_balanced_batches(runner, epochs=1), strict=True)
        head.fit_estimator(torch.cat(features), torch.cat(labels))
    broadcast_state(model)


def _retrain(runner: Any, head: CRTHead) -> None:
    runner.logger.info(f"Second stage: {head.epochs} epochs on class-balanced samples.")
    groups = head.start_second_stage()
    optimizer = torch.optim.SGD(groups, momentum=0.9, weight_decay=head.weight_decay)
    steps = head.epochs * len(runner.train_dataloader)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for features, labels in _balanced_batches(runner, head.epochs, head.updates_batch_norm):
        optimizer.zero_grad()
        head.second_stage_loss(features, labels).backward()
        for parameter in head.parameters():
            all_reduce(parameter.grad, "mean")
        optimizer.step()
        schedule.step()
    head.finish_second_stage()


def _normalise(runner: Any, head: TauNormHead) -> None:
    if (tau := head.tau) is None:
        held_out = gather(
            extract(runner.classifier, runner.val_dataloader, store=runner.feature_store)
        )
        tau = head.best_tau(held_out["inputs"], held_out["labels"])
    runner.logger.info(f"Second stage: normalising the classifier with tau = {tau}.")
    head.normalise(tau)


def _balanced_batches(
    runner: Any, epochs: int, update_batch_norm: bool = False
) -> Iterator[tuple[Tensor, Tensor]]:
    """Features and labels of augmented, unmixed training images, with all classes equally often."""
    model, loader = runner.classifier, runner.train_dataloader
    stream = stream_of(loader)
    usual = stream.sampler
    size = len(usual) * runner.world_size
    stream.sampler = ClassBalancedSampler(loader.dataset, size, runner.seed)
    model.train(update_batch_norm)
    try:
        for epoch in range(epochs):
            stream.sampler.set_epoch(epoch)
            for batch in loader:
                with torch.no_grad():
                    features = model.features(model.data_preprocessor.inputs(batch["inputs"], True))
                yield features, batch["labels"].to(model.device)
    finally:
        stream.sampler = usual
        model.eval()
