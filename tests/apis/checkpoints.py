"""Checkpoints with random weights, for tests that need a model's form and not its skill."""

from dataclasses import replace

import numpy as np
import torch

from mmpretrain_ipe.engine.assembly import build_classifier
from mmpretrain_ipe.engine.calibration import new_steerer
from mmpretrain_ipe.engine.checkpoint import pack, write_checkpoint

RESNET = dict(type="ExpertResNetCIFAR", depth=8, channels=(4, 8, 8))
CLASSES = ("cat", "dog", "wolf", "leek")


def write_model(path, classes=CLASSES, size=16, pipeline=None, seed=0, **model):
    model = {"backbone": RESNET, "head": dict(type="HyperExpertHead", scale=3.0), **model}
    pipeline = pipeline or [dict(type="LoadImage", size=size)]
    config = dict(model=model, test_dataloader=dict(dataset=dict(pipeline=pipeline)))
    counts = [200 // (rank + 1) ** 2 + 1 for rank in range(len(classes))]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        facts = dict(classes=classes, class_counts=counts, input_size=(size, size))
        classifier = build_classifier(model, facts)
        # Fresh hypernetworks and adapters give zero, which would hide one that is left out.
        for weight in classifier.parameters():
            if weight.requires_grad:
                weight.data += 0.05 * torch.randn_like(weight)
    steerer = new_steerer(classifier)
    steerer.adopt(
        replace(steerer.fitted, calibration=replace(steerer.fitted.calibration, temperature=0.8))
    )
    write_checkpoint(pack(classifier, steerer, config, np.zeros(0)), path)
    return path


def noise(count, height=16, width=16, seed=0):
    """RGB images, each noise around a colour of its own."""
    random = np.random.default_rng(seed)
    colours = random.integers(60, 196, (count, 1, 1, 3))
    return (colours + random.integers(-60, 60, (count, height, width, 3))).astype(np.uint8)


def scores(results):
    return np.stack([result["pred_scores"] for result in results])
