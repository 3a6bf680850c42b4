"""From features and a preference to one dictionary an image."""

from typing import Any

import torch
from torch import Tensor

from mmpretrain_ipe.apis.prediction.encoding import Encoded
from mmpretrain_ipe.models.classifier import BALANCED, IPEClassifier, Steering

Result = dict[str, Any]
_UNREAD = dict.fromkeys(("pred_label", "pred_score", "pred_class", "pred_scores"))


def to_results(
    model: IPEClassifier, part: Encoded, steering: Steering, top_k: int, review_below: float
) -> list[Result]:
    """Give the results that ``IPEInferencer.__call__`` describes."""
    predictions = (
        prediction
        for features in model.chunks(part.features)
        for prediction in _predict(model, features, steering, top_k, review_below)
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
    model: IPEClassifier, features: Tensor, steering: Steering, top_k: int, review_below: float
) -> list[Result]:
    logits, classes = model.scorer(features), model.classes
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
            "pred_score": score,
            "pred_class": classes[label],
            "pred_scores": row,
            "needs_review": not sure,
        }
        for label, score, row, sure in zip(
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
