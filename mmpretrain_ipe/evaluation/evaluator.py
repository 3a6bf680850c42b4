"""The metric that scores one pass of predictions on every test distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmpretrain.registry import METRICS

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.scores import calibration_error, scenario_scores, summary_scores
from mmpretrain_ipe.evaluation.tables import format_metrics
from mmpretrain_ipe.preference.scenarios import RATIOS, make_scenarios


@METRICS.register_module()
class ReverseLTEvaluator(BaseMetric):
    """Forward, uniform and backward accuracy, shot groups, worst class and calibration error.

    The ``lt/*`` scores come from each sample's ``pred_score``. ``SteeredTestLoop`` also attaches
    ``steered_labels``, one for each of :attr:`steered_scenarios`, which give ``vector/*`` and
    ``steered/*``.

    Args:
        ratios: The imbalance ratios of the forward and backward scenarios.
        class_counts: Training images of each class. The loops of this package fill this in.
        collect_device: ``gpu`` gathers many processes' results through their process group, on CPUs
            too. ``cpu`` needs a current directory that they all share.
    """

    default_prefix = ""

    def __init__(
        self,
        ratios: Sequence[int] = RATIOS,
        class_counts: Sequence[int] | None = None,
        collect_device: str = "gpu",
    ) -> None:
        super().__init__(collect_device)
        self.class_counts = class_counts
        self.scenarios = make_scenarios(ratios)
        self.steered_scenarios = {
            "vector": self.scenarios,
            "steered": tuple(scenario for scenario in self.scenarios if scenario.sentence),
        }

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        """Keep a few numbers for each image, so that memory does not grow with the classes."""
        confidence, predicted = torch.stack([s["pred_score"] for s in data_samples]).max(1)
        for sample, score, label in zip(
            data_samples, confidence.tolist(), predicted.tolist(), strict=True
        ):
            steered = sample.get("steered_labels", ())
            self.results.append((score, [int(sample["gt_label"]), label, *steered]))

    def compute_metrics(self, results: list[tuple[float, list[int]]]) -> dict[str, float]:
        """Compute the scores in percent, and log them as a table."""
        if self.class_counts is None:
            raise UserError(
                "ReverseLTEvaluator needs class_counts, or SteeredTestLoop to give them."
            )
        counts = torch.as_tensor(self.class_counts)
        confidence = torch.tensor([score for score, _ in results])
        columns = torch.tensor([labels for _, labels in results]).T
        labels, predicted, steered = columns[0], columns[1], columns[2:]
        groups = {
            "lt": summary_scores(predicted, labels, counts)
            | {"ece": 100 * calibration_error(confidence, predicted == labels)}
            | scenario_scores(predicted, labels, counts, self.scenarios)
        }
        if len(steered):
            parts = steered.split([len(s) for s in self.steered_scenarios.values()])
            for (prefix, scenarios), part in zip(
                self.steered_scenarios.items(), parts, strict=True
            ):
                groups[prefix] = scenario_scores(part, labels, counts, scenarios)
        metrics = {f"{p}/{name}": v for p, scores in groups.items() for name, v in scores.items()}
        table = format_metrics(metrics, self.scenarios)
        print_log(f"Accuracy (%) on {len(labels)} images\n\n{table}\n", logger="current")
        return metrics
