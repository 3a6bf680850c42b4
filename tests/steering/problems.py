"""A classification problem whose true posterior is known."""

import numpy as np

from mmpretrain_ipe import Steerer

CLASSES = list("abcdefg")
LONG_TAIL = np.array([40, 20, 12, 10, 8, 6, 4]) / 100


def draw(size, mix=None, seed=0, gap=1.5):
    """Unit Gaussians around gap * e_c, for which gap * x is the exact balanced logit."""
    random = np.random.default_rng(seed)
    labels = random.choice(7, size, p=mix)
    return gap * (gap * np.eye(7)[labels] + random.normal(size=(size, 7))), labels


def fitted(size=3000, mix=LONG_TAIL, seed=0, gap=1.5, classes=CLASSES):
    return Steerer(classes).fit(*draw(size, mix, seed, gap))


def rule(kind, classes="", value=None, said=""):
    return dict(kind=kind, classes=list(classes), value=value, said=list(said))


def labels_of(policy, scores):
    return np.searchsorted(CLASSES, policy.predict(scores))


def rate(target, policy, scores, labels):
    """What a target speaks of, worked out from the labels alone."""
    predicted, flagged = labels_of(policy, scores), policy.needs_review(scores)
    members = [CLASSES.index(name) for name in target["classes"]]
    truly, said = np.isin(labels, members), np.isin(predicted, members)
    return {
        "recall": lambda: said[truly].mean(),
        "precision": lambda: truly[said].mean(),
        "false_alarms": lambda: said[~truly].mean(),
        "review": flagged.mean,
        "accuracy": lambda: (predicted == labels)[~flagged].mean(),
    }[target["kind"]]()


def holds(target, *arguments):
    found = rate(target, *arguments)
    at_most = target["kind"] in ("false_alarms", "review")
    return found <= target["value"] if at_most else found >= target["value"]
