"""The time to calibrate on a table of scores, and to solve three rules on it."""

import time

import torch

from mmpretrain_ipe.preference.rules import Rule
from mmpretrain_ipe.steering.steerer import Steerer

#: Images and classes.
SIZES = {"rules": (10_000, 100), "rules-wide": (25_000, 8142)}


def time_rules(images: int, classes: int) -> dict[str, float]:
    """Time a Steerer on the generated scores of a long-tailed model that is right half the time."""
    random = torch.Generator().manual_seed(0)
    counts = (1000 * 100 ** -torch.linspace(0, 1, classes)).long()
    labels = torch.multinomial(counts.float().sqrt(), images, True, generator=random)
    scores = torch.randn(images, classes, generator=random)
    scores[torch.arange(images), labels] += float(scores[:100].amax(1).mean())
    names = [f"taxon {c}" for c in range(classes)]
    rare, common = tuple(names[-classes // 3 :]), tuple(names[: classes // 10])
    rules = [Rule("recall", rare, 0.7), Rule("precision", common, 0.8), Rule("review", value=0.1)]
    start = time.perf_counter()
    steerer = Steerer(names, counts).fit(scores, labels)
    fitted = time.perf_counter()
    policy = steerer.steer(rules)
    solved = time.perf_counter()
    policy.predict(scores)
    return {
        "calibration (s)": fitted - start,
        "three rules solved and explained (s)": solved - fitted,
        f"labels for {images} x {classes} scores (s)": time.perf_counter() - solved,
    }
