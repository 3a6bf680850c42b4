"""Trying preferences on labelled images, for the report and the served page."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from tqdm import tqdm

from mmpretrain_ipe.evaluation.scores import summary_intervals, summary_scores
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.scenario_vectors import scenario_vectors
from mmpretrain_ipe.steering.steerer import Steerer
from mmpretrain_ipe.visualization.control import choose_control
from mmpretrain_ipe.visualization.findings import Findings, Outcome


def judge(predicted: Tensor, images: Labelled, counts: Tensor) -> Outcome:
    """Score labels ``(N,)``. ``counts`` are the training images of each class, ``(C,)``."""
    scores = summary_scores(predicted, images.labels, counts)
    ends = summary_intervals(predicted, images.labels, counts, images.groups)
    return Outcome(predicted, scores, {k: (ends[f"{k}_low"], ends[f"{k}_high"]) for k in scores})


def find_outcomes(
    steerer: Steerer,
    policy: Policy,
    images: Labelled,
    title: str,
    notes: Sequence[str],
) -> Findings:
    """Label the images under a policy, in every scenario, and at every stop of the sliders."""
    scoring, counts = steerer.scoring, steerer.scoring.counts
    control = choose_control(len(images), len(counts))
    vectors = torch.tensor([*(scenario.vector for scenario in SCENARIOS), *control.vectors])
    labels, flags = [], []
    for logits in tqdm(images.scorers(len(counts)), "Trying preferences", unit="batch", delay=3):
        decision = policy.decide(logits)
        labels.append(torch.cat([decision.labels[None], scoring.labels(logits, vectors)]))
        flags.append(decision.needs_review)
    first, *rest = (judge(predicted, images, counts) for predicted in torch.cat(labels, 1))
    unfamiliar = images.unfamiliar
    if unfamiliar is None:
        unfamiliar = torch.zeros(len(images), dtype=torch.bool)
    flagged = torch.cat(flags) | (unfamiliar & policy.review.strangers)
    applied = scenario_vectors(steerer, SCENARIOS)
    return Findings(
        title=title,
        classes=steerer.classes,
        train_counts=counts,
        labels=images.labels,
        notes=notes,
        request=None,
        reading=policy.reading,
        outlook=policy.outlook if policy.reading else (),
        vector=tuple(policy.vector.tolist()),
        chosen=replace(first, needs_review=flagged, sets=policy.sets),
        by_scenario=rest[: len(SCENARIOS)],
        control=control,
        by_stop=rest[len(SCENARIOS) :],
        anchors=steerer.fitted.anchors,
        sentences={s.name: tuple(applied[f"steered/{s.name}"].tolist()) for s in SCENARIOS},
        unfamiliar=unfamiliar,
        other_names=steerer.index.other_names,
    )
