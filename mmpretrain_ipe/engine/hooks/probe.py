"""Starting a head from the pretrained backbone's features of the training images."""

from collections.abc import Iterable
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import Tensor

from mmpretrain_ipe.datasets.dataset import group_numbers
from mmpretrain_ipe.datasets.loaders import CachedLoader, Loader, StreamingLoader, stream_of
from mmpretrain_ipe.engine.cross_validation import CrossValidation
from mmpretrain_ipe.engine.features import FeatureStore, extract, gather
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.scenes import with_scenes
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.models.heads.whitened_head import WhitenedExpertHead


@HOOKS.register_module()
class ProbeHook(Hook):
    """Starts a ``WhitenedExpertHead`` and cross-validates it. Other heads need nothing."""

    def __init__(self) -> None:
        self.loaded = False
        self.folds: CrossValidation | None = None

    @classmethod
    def folds_among(cls, hooks: Iterable[Hook]) -> CrossValidation | None:
        """The cross-validation of a runner's hook, if it has run one."""
        return next((hook.folds for hook in hooks if isinstance(hook, cls)), None)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.loaded = True

    def before_train(self, runner: Any) -> None:
        head = runner.classifier.head
        if not isinstance(head, WhitenedExpertHead) or (self.loaded and not runner.cross_validates):
            return
        self.folds = self.cross_validate(runner)
        if not self.loaded:
            head.start_as(self.folds.probe)
        for value in head.state_dict().values():
            broadcast(value)

    def cross_validate(self, runner: Any) -> CrossValidation:
        """Fit and cross-validate a probe on the backbone as it is now."""
        features, labels = training_features(
            runner.classifier, runner.train_dataloader, runner.feature_store
        )
        if features.ndim != 2 or not runner.classifier.class_counts.all():
            raise UserError(
                "WhitenedExpertHead needs one feature an image, and an image of every class. "
                "Use HyperExpertHead."
            )
        groups = torch.from_numpy(group_numbers(runner.train_dataloader.dataset))
        if not (runner.data.splits and runner.data.splits.groups_are_given):
            known, groups = len(groups.unique()), with_scenes(features, labels, groups)
            if (found := len(groups.unique())) < known:
                runner.logger.info(
                    f"By their features, the {len(labels):,} training images show {found:,} "
                    "objects or scenes. Cross-validation keeps each in one fold."
                )
        return CrossValidation.run(runner.classifier.head, features, labels, groups)


def training_features(
    model: IPEClassifier, loader: Loader, store: FeatureStore | None
) -> tuple[Tensor, Tensor]:
    """Each training image's feature and label, once, on the model's device."""
    if isinstance(loader, CachedLoader) and loader.encode is not None:
        whole = loader.fill()
    else:
        stream = stream_of(loader)
        in_order = DefaultSampler(stream.dataset, shuffle=False, seed=0)
        once = StreamingLoader(
            stream.dataset, in_order, stream.batch_size, False, stream.workers, stream.pin
        )
        whole = gather(extract(model, once, store=store))
    device = model.device
    return whole["inputs"].to(device), whole["labels"].to(device)
