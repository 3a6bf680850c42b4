"""The labelled images on which the page shows what a wish does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmpretrain_ipe.apis.outcomes import judge
from mmpretrain_ipe.serving.curves import miss_curve
from mmpretrain_ipe.steering.heads import Logits
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.review import Trial
from mmpretrain_ipe.visualization.findings import Findings, Outcome

# Images x classes whose scores are kept: 800 MB for three experts.
_MOST_KEPT_CELLS = 2**26


@dataclass(frozen=True)
class Rehearsed(Labelled):
    """Labelled images that keep the head's work, which would be most of each wish's time."""

    @classmethod
    def of(cls, images: Labelled, num_classes: int) -> Labelled:
        """The same images, keeping that work if it fits in memory."""
        if len(images) * num_classes > _MOST_KEPT_CELLS:
            return images
        return cls(**{part.name: getattr(images, part.name) for part in fields(images)})

    @cached_property
    def _scorers(self) -> list[Logits]:
        return []

    @torch.no_grad()
    def scorers(self, num_classes: int) -> Iterator[Logits]:
        if not self._scorers:
            self._scorers.extend(super().scorers(num_classes))
        return iter(self._scorers)


class Evidence:
    """Applies policies to the images. It is for one thread.

    Attributes:
        findings: The outcomes under the model's default and at the sliders' stops.
    """

    def __init__(self, images: Labelled, findings: Findings) -> None:
        self.images, self.findings = images, findings
        self._last: tuple[Policy, Trial] | None = None

    def trial(self, policy: Policy) -> Trial:
        """A policy's answer for each image."""
        if self._last is None or self._last[0] is not policy:
            self._last = policy, Trial.run(policy, self.images)
        return self._last[1]

    def outcome(self, policy: Policy) -> Outcome:
        """Its scores."""
        trial = self.trial(policy)
        scored = judge(torch.from_numpy(trial.labels), self.images, self.findings.train_counts)
        return replace(scored, needs_review=torch.from_numpy(trial.needs_review), sets=policy.sets)

    def counts(self, policy: Policy, sets: Sequence[Sequence[str]]) -> dict[str, Any]:
        """Count the right and the flagged images, and what becomes of some sets of classes."""
        trial, places, counted = self.trial(policy), policy.scoring.places, []
        for names in sets:
            labels = [places[name] for name in names]
            member, alarm = np.isin(trial.truth, labels), np.isin(trial.labels, labels)
            counted.append(
                dict(
                    classes=list(names),
                    found=int((member & alarm).sum()),
                    missed=int((member & ~alarm).sum()),
                    false_alarms=int((~member & alarm).sum()),
                )
            )
        right, review = int(trial.right.sum()), int(trial.needs_review.sum())
        return dict(images=len(self.images), right=right, review=review, sets=counted)

    @torch.no_grad()
    def curve(self, policy: Policy, mask: Tensor) -> list[list[int]]:
        """The trade between misses and false alarms for a set of classes, shape ``(C,)``."""
        odds = []
        for logits in self.images.scorers(len(mask)):
            scores = policy.scoring.balanced(logits, shift=policy.mix.log().float())
            odds.append(scores[:, mask].logsumexp(1) - scores[:, ~mask].logsumexp(1))
        return miss_curve(mask[self.images.labels].numpy(), torch.cat(odds).nan_to_num().numpy())

    def relabel(self, index: int, label: int) -> None:
        """Take a corrected label for one image. Every prediction stays."""
        self.images.labels[index] = label
        findings, self._last = self.findings, None

        def again(outcome: Outcome) -> Outcome:
            new = judge(outcome.predicted, self.images, findings.train_counts)
            return replace(outcome, scores=new.scores, intervals=new.intervals)

        self.findings = replace(
            findings,
            labels=self.images.labels,
            by_scenario=list(map(again, findings.by_scenario)),
            by_stop=list(map(again, findings.by_stop)),
        )
