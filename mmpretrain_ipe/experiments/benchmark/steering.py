"""What follows the backbone's pass: anchors, scores and a switch of preference.

These costs depend on sizes alone, so the features are random.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from mmpretrain_ipe.engine.assembly import build_classifier
from mmpretrain_ipe.engine.calibration import calibrate, held_out, new_steerer
from mmpretrain_ipe.evaluation.scores import scenario_scores
from mmpretrain_ipe.experiments.benchmark.training import now
from mmpretrain_ipe.preference.reading import Request
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.utils.hardware import default_device

SWITCHED_IMAGES = 10_000


@dataclass(frozen=True)
class Size:
    """Classes, feature width, and held-out and test images."""

    classes: int
    width: int
    held_out: int
    test: int


SIZES = {"cifar": Size(100, 64, 1980, 10_000), "inaturalist": Size(8142, 2048, 8142, 24_426)}


def _seconds(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def time_steering(size: Size, sentences: bool) -> dict[str, float]:
    """Time a three-expert head of the given size."""
    counts = (1000 * 500 ** -torch.linspace(0, 1, size.classes)).long().tolist()
    backbone = dict(type="ExpertResNetCIFAR", depth=8, num_experts=1, channels=(4, 4, size.width))
    model = build_classifier(
        dict(backbone=backbone, head=dict(type="HyperExpertHead")),
        dict(
            classes=[f"taxon {c}" for c in range(size.classes)],
            class_counts=counts,
            input_size=(8, 8),
        ),
    )
    model.to(default_device()).eval()
    features = torch.randn(size.test, 3, size.width)
    labels = torch.arange(size.test) % size.classes

    steerer, vectors = new_steerer(model), torch.tensor([s.vector for s in SCENARIOS])

    def evaluate() -> None:
        parts = steerer.scoring.scorers(features)
        predicted = torch.cat([steerer.scoring.labels(logits, vectors) for logits in parts], 1)
        scenario_scores(predicted, labels, torch.tensor(counts), SCENARIOS)

    def switch(request: Request) -> None:
        steerer.steer(request).labels(features[:SWITCHED_IMAGES])

    labelled = held_out(model, features[: size.held_out], labels[: size.held_out])
    figures = {
        "anchor search (s)": _seconds(lambda: calibrate(steerer, labelled)),
        f"scoring {size.test} images in 11 scenarios (s)": _seconds(evaluate),
        f"new vector to {SWITCHED_IMAGES} labels (s)": _seconds(lambda: switch((1, 2, 5))),
    }
    if sentences:
        steerer.steer("Favour the frequent classes.")
        wish = "Never miss the rare ones."
        figures[f"new sentence to {SWITCHED_IMAGES} labels (s)"] = _seconds(lambda: switch(wish))
    plain = 3 * size.classes * size.width
    figures["head / three plain classifiers"] = (
        sum(p.numel() for p in model.head.parameters()) / plain
    )
    return figures
