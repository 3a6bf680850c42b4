"""The metric that scores one pass of predictions on every test distribution."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmpretrain.registry import METRICS
from mmpretrain.structures import DataSample
from torch import Tensor

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.scores import all_scores, class_scores, detailed_scores
from mmpretrain_ipe.evaluation.tables import format_metrics
from mmpretrain_ipe.preference.scenarios import RATIOS, make_scenarios
from mmpretrain_ipe.steering.labelled import as_groups
from mmpretrain_ipe.steering.policy import Decision, Policy


def as_samples(
    policy: Policy, decision: Decision, labels: Tensor, steered: Mapping[str, Tensor]
) -> list[DataSample]:
    """Describe each image as the metrics expect.

    Args:
        labels: The true labels, shape ``(N,)``.
        steered: For scores such as ``vector/forward50``, the labels ``(N,)`` that they judge.
    """
    columns: dict[str, Any] = {
        "pred_score": decision.scores,
        "pred_label": decision.labels[:, None],
        "gt_label": labels[:, None],
        "probability": decision.probability.tolist(),
        "needs_review": decision.needs_review.tolist(),
        "unfamiliar": decision.unfamiliar.tolist(),
        "right": policy.is_right(decision.labels, labels).tolist(),
    }
    further = {key: found.tolist() for key, found in steered.items()}
    return [
        DataSample(
            **{name: column[row] for name, column in columns.items()},
            steered_labels={key: found[row] for key, found in further.items()},
        )
        for row in range(len(labels))
    ]


@METRICS.register_module()
class ReverseLTEvaluator(BaseMetric):
    """Forward, uniform and backward accuracy, shot groups, worst class and calibration error.

    It needs each sample's ``pred_score``, and uses what :func:`as_samples` adds if that is there.
    Intervals respect each sample's ``group``.

    Args:
        ratios: The imbalance ratios of the forward and backward scenarios.
        class_counts: Training images of each class. The loops of this package fill this in.
        collect_device: ``gpu`` gathers many processes' results through their process group, on CPUs
            too. ``cpu`` needs a current directory that they all share.
        brief: Leave the scenarios out of the table, and close training with a plain summary.

    Attributes:
        details: The last results' intervals and figures by class, which would clutter a log line.
    """

    default_prefix = ""

    def __init__(
        self,
        ratios: Sequence[int] = RATIOS,
        class_counts: Sequence[int] | None = None,
        collect_device: str = "gpu",
        brief: bool = False,
    ) -> None:
        super().__init__(collect_device)
        self.class_counts = class_counts
        self.scenarios = make_scenarios(ratios)
        self.brief = brief
        self.details: dict[str, float] = {}

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        """Keep a few numbers for each image, so that memory does not grow with the classes."""
        for sample in data_samples:
            label = int(sample["gt_label"])
            if "probability" in sample:
                predicted = int(sample["pred_label"])
                chance, right = sample["probability"], sample["right"]
            else:
                chance, predicted = (value.item() for value in sample["pred_score"].max(0))
                right = predicted == label
            group, steered = sample.get("group"), sample.get("steered_labels", {})
            self.results.append((label, predicted, chance, right, group, steered))

    def compute_metrics(self, results: list[tuple[Any, ...]]) -> dict[str, float]:
        """Compute the scores in percent, and log them as a table."""
        if self.class_counts is None:
            raise UserError(
                "ReverseLTEvaluator needs class_counts, or SteeredTestLoop to give them."
            )
        *columns, named, steered = zip(*results, strict=True)
        labels, predicted, chance, right = map(torch.tensor, columns)
        further = {key: torch.tensor([each[key] for each in steered]) for key in steered[0]}
        counts = torch.as_tensor(self.class_counts)
        metrics = all_scores(labels, predicted, chance, right, further, counts, self.scenarios)
        groups = as_groups(named, len(named))
        details = detailed_scores(predicted, labels, chance, right, groups, counts)
        classes = (self.dataset_meta or {}).get("classes") or list(map(str, range(len(counts))))
        self.details = {f"lt/{name}": value for name, value in details.items()}
        self.details |= class_scores(predicted, labels, groups, classes)
        table = format_metrics(metrics | self.details, () if self.brief else self.scenarios)
        print_log(f"Accuracy (%) on {len(labels)} images\n\n{table}\n", logger="current")
        return metrics
