"""Validation and testing under the active preference and under each scenario's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.runner import BaseLoop
from mmpretrain.registry import LOOPS
from mmpretrain.structures import DataSample
from torch import Tensor

from mmpretrain_ipe.datasets.batch import Batch
from mmpretrain_ipe.engine.best import check_watched_scores
from mmpretrain_ipe.engine.features import extract, gather
from mmpretrain_ipe.evaluation.evaluator import ReverseLTEvaluator
from mmpretrain_ipe.fileio.outputs import adopt, check_output, writing
from mmpretrain_ipe.models.classifier import IPEClassifier, Steering
from mmpretrain_ipe.models.heads.stock import as_predictions
from mmpretrain_ipe.models.steering import steer, to_steering
from mmpretrain_ipe.preference.language import scenario_readings
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.reading import is_auto
from mmpretrain_ipe.utils.processes import on_first

METRICS_FILE = "metrics.json"


@LOOPS.register_module()
class SteeredValLoop(BaseLoop):
    """Scores the validation images under the active preference.

    Args:
        fp16: Run the backbone in half precision (bf16).
        flip: Average each image's features with those of its mirror image.
    """

    stage = "val"

    def __init__(
        self, runner: Any, dataloader: Any, evaluator: Any, fp16: bool = False, flip: bool = False
    ) -> None:
        super().__init__(runner, dataloader)
        self.model: IPEClassifier = runner.classifier
        self.flip = flip
        if fp16:
            self.model.predict_precision = "bf16"
        self.evaluator = runner.build_evaluator(evaluator)
        self.evaluator.dataset_meta = runner.visualizer.dataset_meta = {
            "classes": self.model.classes
        }
        ours = [m for m in self.evaluator.metrics if isinstance(m, ReverseLTEvaluator)]
        for metric in ours:
            metric.class_counts = self.model.class_counts.tolist()
        self.metric = ours[0] if ours else None
        self.batches: list[Batch] = []

    def run(self) -> dict[str, Any]:
        """Run the backbone once, then everything else from its features."""
        runner, stage = self.runner, self.stage
        if not len(self.dataloader.dataset):
            return {}
        runner.call_hook(f"before_{stage}")
        runner.call_hook(f"before_{stage}_epoch")
        runner.model.eval()
        self.batches = extract(self.model, self.dataloader, self.flip)
        unlabelled = gather(self.batches)["inputs"] if is_auto(runner.preference) else None
        self.model.steering = steer(self.model, runner.preference, unlabelled, runner.reader)
        for line in self.model.steering.explanation:
            runner.logger.info(line)
        # Images are read a second time only for a hook that draws them.
        drawn = any(getattr(hook, "enable", False) for hook in runner.hooks)
        shown = iter(self.dataloader if drawn else self.batches)
        scored = self._scored(self.scenario_steerings())
        for index, (batch, (logits, steered)) in enumerate(zip(self.batches, scored, strict=True)):
            data_batch = next(shown)
            if drawn:
                data_batch = {**data_batch, "inputs": data_batch["inputs"].flip(1)}
            runner.call_hook(f"before_{stage}_iter", batch_idx=index, data_batch=data_batch)
            outputs = self._samples(batch, logits, steered)
            self.evaluator.process(data_samples=outputs, data_batch=data_batch)
            runner.call_hook(
                f"after_{stage}_iter", batch_idx=index, data_batch=data_batch, outputs=outputs
            )
        metrics = self.evaluator.evaluate(len(self.dataloader.dataset))
        self.keep(metrics)
        runner.call_hook(f"after_{stage}_epoch", metrics=metrics)
        runner.call_hook(f"after_{stage}")
        return metrics

    def scenario_steerings(self) -> list[Steering]:
        """The further preferences to score with, in the order that the metric expects."""
        return []

    def keep(self, metrics: dict[str, Any]) -> None:
        """Check or store the results before any hook runs."""
        check_watched_scores(self.runner.hooks, metrics)

    @torch.no_grad()
    def _scored(self, steerings: list[Steering]) -> Iterator[tuple[Tensor, Tensor]]:
        """For each batch, its logits ``(N, C)``, and its labels under the steerings ``(N, S)``."""
        # With thousands of classes, reading the head's weights costs as much as a batch's work.
        count = max(1, self.model.chunk_size // self.dataloader.batch_size)
        for start in range(0, len(self.batches), count):
            features = [batch["inputs"] for batch in self.batches[start : start + count]]
            scorer, sizes = self.model.scorer(torch.cat(features)), [len(f) for f in features]
            labels = torch.empty(sum(sizes), len(steerings), dtype=torch.long)
            for column, steering in enumerate(steerings):
                labels[:, column] = scorer(steering).argmax(1)
            yield from zip(
                scorer(self.model.steering).split(sizes), labels.split(sizes), strict=True
            )

    def _samples(self, batch: Batch, logits: Tensor, steered: Tensor) -> list[DataSample]:
        samples = as_predictions(logits)
        for sample, label, index, labels in zip(
            samples,
            batch["labels"][:, None],
            batch["index"].tolist(),
            steered.tolist(),
            strict=True,
        ):
            sample.gt_label, sample.steered_labels = label, labels
            sample.set_field(index, "sample_idx", field_type="metainfo")
            if path := self.dataloader.dataset.get_data_info(index).get("img_path"):
                sample.set_field(path, "img_path", field_type="metainfo")
        return samples


@LOOPS.register_module()
class SteeredTestLoop(SteeredValLoop):
    """Also steers each scenario by its vector and by its sentence, and writes ``metrics.json``."""

    stage = "test"

    def run(self) -> dict[str, Any]:
        on_first(self._check_metrics_file)
        return super().run()

    def _check_metrics_file(self) -> None:
        path = Path(self.runner.work_dir, METRICS_FILE)
        # Release 0.1.0 kept no record of its outputs, and a copied file leaves its record behind.
        if _holds_only_scores(path):
            adopt(path)
        check_output(path)

    def scenario_steerings(self) -> list[Steering]:
        if self.metric is None:
            return []
        reader, scenarios = self.runner.reader, self.metric.steered_scenarios
        readings = scenario_readings(reader)
        preferences = [
            *(Preference(s.vector) for s in scenarios["vector"]),
            *(Preference(readings[s.name], text=s.sentence) for s in scenarios["steered"]),
        ]
        return [to_steering(self.model, preference, reader) for preference in preferences]

    def keep(self, metrics: dict[str, Any]) -> None:
        if is_main_process():
            figures = {k: v for k, v in metrics.items() if isinstance(v, int | float)}
            with writing(Path(self.runner.work_dir, METRICS_FILE)) as path:
                path.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")


def _holds_only_scores(path: Path) -> bool:
    try:
        keys = json.loads(path.read_bytes()).keys() - {"preference"}
    except (OSError, ValueError, AttributeError):
        return False
    return "lt/top1" in keys and all("/" in key for key in keys)
