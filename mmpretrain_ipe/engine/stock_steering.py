"""Steering a stock classifier in a stock Runner, by rewriting its predictions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather_object
from mmengine.model import is_model_wrapper
from mmpretrain.registry import DATASETS
from mmpretrain.structures import DataSample
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from mmpretrain_ipe.datasets.wrappers import unwrap
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.heads.expert_head import ExpertHead
from mmpretrain_ipe.models.heads.stock import StockHead, with_decision
from mmpretrain_ipe.preference.names_file import Names, other_names
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.reading import Request, is_auto
from mmpretrain_ipe.preference.rules import TARGETS
from mmpretrain_ipe.steering.heads import FixedScores
from mmpretrain_ipe.steering.steerer import Steerer


class StockSteering:
    """Applies one preference to the validations and tests of a Runner that is not ours.

    A test is calibrated on the validation images, unless they are test images too.

    Args:
        class_counts: Training images of each class. The default counts the ``train_dataloader``.
    """

    def __init__(
        self,
        runner: Any,
        preference: Request,
        reader: str | None,
        names: Names | None,
        class_counts: Sequence[int] | None,
    ) -> None:
        self.runner, self.reader = runner, reader
        self.model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        classes, self.counts = self._classes_and_counts(class_counts)
        self.names = other_names(names, classes)
        self.reading = self._uncalibrated().read(preference)

    def _classes_and_counts(self, counts: Sequence[int] | None) -> tuple[list[str], Sequence[int]]:
        config = self.runner.cfg
        if counts is None and not config.get("train_dataloader"):
            raise UserError(
                "TextPreferenceHook needs class_counts, or a train_dataloader to count."
            )
        loader = "train_dataloader" if counts is None else "test_dataloader"
        dataset = (config.get(loader) or config.val_dataloader)["dataset"]
        dataset, _ = unwrap(DATASETS.build(dataset) if isinstance(dataset, dict) else dataset)
        classes = dataset.metainfo.get("classes") or ()
        if counts is None:
            counts = np.bincount(dataset.get_gt_labels(), minlength=len(classes)).tolist()
        return [str(name) for name in classes or range(len(counts))], counts

    def _uncalibrated(self) -> Steerer:
        head = self.model.head
        exponent = (head if isinstance(head, ExpertHead) else StockHead(head)).prior_exponent
        scores = FixedScores(torch.finfo().tiny, prior_exponent=exponent)
        return Steerer(self.names, self.counts, self.reader, scores)

    def start(self, stage: str) -> RemovableHandle:
        """Steer the model's predictions in ``val`` or ``test``, until the handle is removed."""
        runner, steerer = self.runner, self._uncalibrated()
        rules = self.reading.rules if isinstance(self.reading, Preference) else ()
        has_targets = any(rule.kind in TARGETS for rule in rules)
        if self._has_held_out if stage == "test" else has_targets:
            steerer.fit(*self._scores(runner.val_dataloader))
        loader = runner.test_dataloader if stage == "test" else runner.val_dataloader
        policy = steerer.steer(
            self.reading, self._scores(loader)[0] if is_auto(self.reading) else None
        )
        for line in policy.explanation:
            runner.logger.info(line)

        def rewrite(_model: nn.Module, _inputs: Any, samples: Any) -> Any:
            if not (isinstance(samples, list) and isinstance(samples[0], DataSample)):
                return samples
            scores = torch.stack([sample.pred_score for sample in samples]).cpu()
            return with_decision(policy.decide(policy.scoring.head.scorer(scores)), samples)

        return self.model.register_forward_hook(rewrite)

    @cached_property
    def _has_held_out(self) -> bool:
        runner = self.runner
        if runner.val_loop is None:
            return False
        held_out, tested = (
            _images(each.dataset) for each in (runner.val_dataloader, runner.test_dataloader)
        )
        if not held_out.isdisjoint(tested):
            runner.logger.info("The validation set holds test images, so it does not calibrate.")
        return held_out.isdisjoint(tested)

    @torch.no_grad()
    def _scores(self, loader: Any) -> tuple[Tensor, Tensor]:
        """The probabilities ``(N, C)`` and labels ``(N,)`` of a loader, over all processes."""
        self.model.eval()
        own = [sample.cpu() for batch in loader for sample in self.model.val_step(batch)]
        # The sampler deals images out in turn, and pads the last turn with repeats.
        turns = zip(*all_gather_object(own), strict=False)
        samples = [sample for turn in turns for sample in turn][: len(loader.dataset)]
        scores = torch.stack([sample.pred_score for sample in samples])
        return scores, torch.cat([sample.gt_label for sample in samples])


def _images(dataset: Any) -> set[str | int]:
    infos = map(dataset.get_data_info, range(len(dataset)))
    return {info.get("img_path") or hash(info["img"].tobytes()) for info in infos}
