"""Starting a head from the pretrained backbone's features of the training images."""

from typing import Any

from mmengine.dataset import DefaultSampler
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import Tensor

from mmpretrain_ipe.datasets.loaders import CachedLoader, Loader, StreamingLoader, stream_of
from mmpretrain_ipe.engine.features import FeatureStore, extract, gather
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.bursts import cross_validate
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.models.heads.whitened_head import WhitenedExpertHead
from mmpretrain_ipe.preference.groups import class_recall
from mmpretrain_ipe.steering.calibration import fit_calibration


@HOOKS.register_module()
class ProbeHook(Hook):
    """Starts a ``WhitenedExpertHead`` and finds its least temperature. Other heads need nothing."""

    def __init__(self) -> None:
        self.loaded = False

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.loaded = True

    def before_train(self, runner: Any) -> None:
        head = runner.classifier.head
        if self.loaded or not isinstance(head, WhitenedExpertHead):
            return
        features, labels = training_features(
            runner.classifier, runner.train_dataloader, runner.feature_store
        )
        if features.ndim != 2 or not runner.classifier.class_counts.all():
            raise UserError(
                "WhitenedExpertHead needs one feature an image, and an image of every class. "
                "Use HyperExpertHead."
            )
        head.start_as(head.probe(features, labels))
        cosines, truth = cross_validate(features, labels, head.probe)
        if len(truth):
            found = fit_calibration(head.scale * cosines, truth, labels.bincount().cpu())
            head.least_temperature.fill_(found.temperature)
            recall = class_recall(cosines.argmax(1), truth, cosines.shape[1]).nanmean()
            runner.logger.info(
                f"Cross-validated on {len(truth):,} training images, with near-duplicates kept "
                f"together, the pretrained features give {recall:.1%} balanced accuracy."
            )
        for value in head.state_dict().values():
            broadcast(value)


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
