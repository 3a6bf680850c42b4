"""What a model predicted for its test images, and the tallies that the report draws from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from mmpretrain_ipe.preference.groups import shot_groups
from mmpretrain_ipe.preference.preference import Vector
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.steering.anchors import Anchors
from mmpretrain_ipe.visualization.control import Control
from mmpretrain_ipe.visualization.theme import GROUP_LOOKS


@dataclass(frozen=True)
class Group:
    """A shot group: its key among the scores, its looks, and a mask of its classes, ``(C,)``."""

    key: str
    name: str
    colour: str
    mask: Tensor


@dataclass(frozen=True)
class Outcome:
    """What one preference makes of the images.

    Attributes:
        predicted: Shape ``(N,)``.
        scores: The ``lt/*`` scores, in percent.
        intervals: The ends of each score's interval.
        needs_review: Shape ``(N,)``. The sliders' stops do without.
        sets: The first class of each class's merged set ``(C,)``, if any are merged.
    """

    predicted: Tensor
    scores: Mapping[str, float]
    intervals: Mapping[str, tuple[float, float]]
    needs_review: Tensor | None = None
    sets: Tensor | None = None

    def is_right(self, predicted: Tensor, labels: Tensor) -> Tensor:
        """Whether each prediction is the true label, or merged with it. Shapes are ``(N,)``."""
        sets = self.sets
        return predicted == labels if sets is None else sets[predicted] == sets[labels]


class SuspectLabel(NamedTuple):
    """A training image's folder and name, its label, and the class that fits it better."""

    name: str
    label: str
    likelier: str


@dataclass(frozen=True)
class Findings:
    """Everything that a report shows.

    Attributes:
        title: Names the model.
        classes: The class names.
        train_counts: Training images of each class, shape ``(C,)``.
        labels: The test labels, shape ``(N,)``.
        notes: What the audit noted about the test images.
        request: The user's preference as typed, or None for the balanced default.
        reading: How it was read.
        outlook: What the held-out images say of it.
        vector: Its vector.
        chosen: Its outcome.
        by_scenario: The outcome of each standard scenario's canonical vector.
        control: The sliders.
        by_stop: The outcome at each of their stops.
        anchors: The model's anchors, by scenario.
        sentences: The vector that the model applies for each scenario's sentence.
        unfamiliar: Whether each image is unlike all training images, shape ``(N,)``.
        other_names: The classes' other names, which a search also finds.
        suspects: The doubtful training labels, worst first.
        cross_validated: The ``cv/`` figures of ``metrics.json``, if training found any.
        read_with: The files that the request needs, by option, such as ``--names``.
        scored: What the images are called.
    """

    title: str
    classes: Sequence[str]
    train_counts: Tensor
    labels: Tensor
    notes: Sequence[str]
    request: str | None
    reading: Sequence[str]
    outlook: Sequence[str]
    vector: Vector
    chosen: Outcome
    by_scenario: Sequence[Outcome]
    control: Control
    by_stop: Sequence[Outcome]
    anchors: Anchors
    sentences: Mapping[str, Vector]
    unfamiliar: Tensor
    other_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    suspects: Sequence[SuspectLabel] = ()
    cross_validated: Mapping[str, float] = field(default_factory=dict)
    read_with: Mapping[str, str] = field(default_factory=dict)
    scored: str = "test images"

    @cached_property
    def test_counts(self) -> Tensor:
        """Test images of each class, shape ``(C,)``."""
        return self.labels.bincount(minlength=len(self.classes))

    @cached_property
    def order(self) -> Tensor:
        """The labels from the most frequent class to the rarest, shape ``(C,)``."""
        return self.train_counts.argsort(descending=True, stable=True)

    @cached_property
    def groups(self) -> list[Group]:
        """The shot groups. Of two, the first is "frequent", as it is to a preference."""
        masks = shot_groups(self.train_counts).masks
        looks = {1: GROUP_LOOKS[1:2], 2: GROUP_LOOKS[::2], 3: GROUP_LOOKS}[len(masks)]
        return [Group(key, *look, masks[key]) for key, look in zip(masks, looks, strict=True)]

    @property
    def balanced(self) -> Outcome:
        """The outcome without a preference."""
        return self.by_scenario[[scenario.slope for scenario in SCENARIOS].index(1)]


def confused_pairs(predicted: Tensor, labels: Tensor, limit: int = 10) -> list[list[int]]:
    """The commonest mistakes, as [true label, predicted label, images]. Shapes are ``(N,)``."""
    wrong, base = predicted != labels, int(predicted.max()) + 1
    # A confusion matrix would have C² cells; only the pairs that occur are counted.
    pairs, counts = (labels[wrong] * base + predicted[wrong]).unique(return_counts=True)
    top = counts.argsort(descending=True, stable=True)[:limit]
    return torch.stack([pairs // base, pairs % base, counts], dim=1)[top].tolist()


def predicted_mix(predicted: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
    """Each class's share of the predictions ``(N,)`` if its true share is ``shares``, ``(C,)``."""
    weights = shares[labels] / labels.bincount()[labels]
    return predicted.bincount(weights, minlength=len(shares))
