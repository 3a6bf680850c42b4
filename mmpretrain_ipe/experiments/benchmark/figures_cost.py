"""What groups, cross-validation, calibration, intervals, strangers and suspects add to training."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.datasets.sources.holding_out import draw_test
from mmpretrain_ipe.datasets.sources.near_duplicates import near_duplicate_groups
from mmpretrain_ipe.engine.assembly import build_classifier
from mmpretrain_ipe.engine.calibration import calibrate, new_steerer
from mmpretrain_ipe.engine.cross_validation import CrossValidation, calibration_data
from mmpretrain_ipe.evaluation.scenes import with_scenes
from mmpretrain_ipe.experiments.benchmark.suite import Figures
from mmpretrain_ipe.fileio.traits import SKETCH_SIZE

#: The number of training images of each part.
SIZES = {"figures": 10_000, "figures-large": 100_000}
_CLASSES, _WIDTH = 100, 1536


def time_figures(count: int) -> Figures:
    """Time each step on random images and features, of 100 classes with an imbalance of 100."""
    figures: Figures = {}

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        figures[f"{step} (s)"] = time.perf_counter() - start

    random, start = np.random.default_rng(0), time.process_time()
    shares = 0.01 ** np.linspace(0, 1, _CLASSES)
    drawn = random.choice(_CLASSES, count - _CLASSES, p=shares / shares.sum())
    split = Split([f"{i}.jpg" for i in range(count)], np.sort(np.r_[drawn, :_CLASSES]))
    sketches = random.integers(256, size=(count, SKETCH_SIZE, SKETCH_SIZE), dtype=np.uint8)
    sketches[1::10] = sketches[::10]
    with timed("near-duplicates and splits"):
        groups = torch.from_numpy(near_duplicate_groups(sketches))
        draw_test(split, 0.15, 0)
    del sketches

    torch.manual_seed(0)
    labels, classes = torch.from_numpy(split.labels), list(map(str, range(_CLASSES)))
    features = torch.randn(count, _WIDTH).add_(0.1 * torch.randn(_CLASSES, _WIDTH)[labels])
    backbone = dict(type="ExpertResNetCIFAR", depth=8, num_experts=1, channels=(4, 4, _WIDTH))
    model = build_classifier(
        dict(backbone=backbone, head=dict(type="WhitenedExpertHead"), frozen=True),
        dict(classes=classes, class_counts=labels.bincount().tolist(), input_size=(8, 8)),
    )
    with timed("scenes"):
        groups = with_scenes(features, labels, groups)
    with timed("cross-validation"):
        folds = CrossValidation.run(model.head, features, labels, groups)
    model.head.start_as(folds.probe)
    with timed("strangers"):
        data = calibration_data(model, None, folds)
    with timed("calibration"):
        calibrate(new_steerer(model), *data)
    with timed("intervals and suspects"):
        folds.assess(model, LongTailDataset(split, classes))
    return figures | {"all (s)": sum(figures.values()), "CPU time (s)": time.process_time() - start}
