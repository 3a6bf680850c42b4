"""From features and a preference to one dictionary an image."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmpretrain_ipe.apis.prediction.encoding import Encoded
from mmpretrain_ipe.models.classifier import BALANCED, IPEClassifier, Steering

Result = dict[str, Any]
_UNREAD = dict.fromkeys(("pred_label", "pred_score", "pred_class", "pred_scores"))


@dataclass(frozen=True)
class Scored:
    """Like ``Encoded``, with functions from a steering to logits in place of the features."""

    paths: list[str | None]
    errors: list[str | None]
    scorers: list[Callable[[Steering], Tensor]]


@torch.no_grad()
def score(model: IPEClassifier, part: Encoded) -> Scored:
    """Do the head's work that no preference changes."""
    scorers = [model.scorer(chunk) for chunk in model.chunks(part.features) if len(chunk)]
    return Scored(part.paths, part.errors, scorers)


def to_results(
    part: Scored, classes: tuple[str, ...], steering: Steering, top_k: int, review_below: float
) -> list[Result]:
    """Give the results that ``IPEInferencer.__call__`` describes."""
    predictions = (
        prediction
        for scorer in part.scorers
        for prediction in _predict(scorer, classes, steering, top_k, review_below)
    )
    results = []
    for path, error in zip(part.paths, part.errors, strict=True):
        if error is None:
            result = next(predictions)
        else:
            result = {**_UNREAD, "needs_review": True, **({"top_k": []} if top_k > 1 else {})}
        result["path"], result["error"] = path, error
        results.append(result)
    return results


@torch.no_grad()
def _predict(
    logits: Callable[[Steering], Tensor],
    classes: tuple[str, ...],
    steering: Steering,
    top_k: int,
    review_below: float,
) -> list[Result]:
    scores = logits(steering).softmax(1)
    best_scores, best = scores.max(1)
    confidence = best_scores
    if steering is not BALANCED:
        # A strong wish gives a high score even to a label that the image hardly supports.
        plain = logits(BALANCED).softmax(1)
        support = plain.gather(1, best[:, None])[:, 0]
        confidence = torch.where(support < plain.amax(1), support, best_scores)
    results = [
        {
            "pred_label": label,
            "pred_score": value,
            "pred_class": classes[label],
            "pred_scores": row,
            "needs_review": not sure,
        }
        for label, value, row, sure in zip(
            best.tolist(),
            best_scores.tolist(),
            scores.cpu().numpy(),
            (confidence >= review_below).tolist(),
            strict=True,
        )
    ]
    if top_k > 1:
        # A stable sort breaks ties as max does, so that the first pair is the prediction.
        ranked = [part[:, :top_k].tolist() for part in scores.sort(descending=True, stable=True)]
        for result, values, labels in zip(results, *ranked, strict=True):
            result["top_k"] = [(classes[i], value) for i, value in zip(labels, values, strict=True)]
    return results
