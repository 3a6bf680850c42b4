"""From a policy's decisions to one dictionary an image."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from mmpretrain_ipe.steering.policy import Decision, Policy

Result = dict[str, Any]
_UNREAD = dict.fromkeys(("pred_label", "pred_score", "pred_class", "pred_scores", "probability"))


def to_results(
    policy: Policy,
    inputs: Tensor,
    paths: Iterable[str | None],
    errors: Iterable[str | None],
    top_k: int = 1,
) -> list[Result]:
    """Give the results that ``IPEInferencer.__call__`` describes.

    Args:
        inputs: Features or scores of the images whose entry in ``errors`` is None.
    """
    classes = policy.scoring.index.classes
    predictions = (
        prediction
        for decision in policy.decisions(inputs)
        for prediction in _predictions(decision, classes, top_k)
    )
    results = []
    for path, error in zip(paths, errors, strict=True):
        if error is None:
            result = next(predictions)
        else:
            result = {**_UNREAD, "needs_review": True, "unfamiliar": False}
            result |= {"top_k": []} if top_k > 1 else {}
        result["path"], result["error"] = path, error
        results.append(result)
    return results


def _predictions(decision: Decision, classes: Sequence[str], top_k: int) -> list[Result]:
    scores, best = decision.scores, decision.labels[:, None]
    results = [
        {
            "pred_label": label,
            "pred_score": value,
            "pred_class": classes[label],
            "pred_scores": row,
            "probability": probability,
            "needs_review": flagged,
            "unfamiliar": unfamiliar,
        }
        for label, value, row, probability, flagged, unfamiliar in zip(
            decision.labels.tolist(),
            scores.gather(1, best)[:, 0].tolist(),
            scores.numpy(),
            decision.probability.tolist(),
            decision.needs_review.tolist(),
            decision.unfamiliar.tolist(),
            strict=True,
        )
    ]
    if top_k > 1:
        # The prediction comes first, also where another label's score rounds to the same.
        order = scores.scatter(1, best, 2.0).topk(min(top_k, len(classes))).indices
        ranked = zip(results, order.tolist(), scores.gather(1, order).tolist(), strict=True)
        for result, labels, values in ranked:
            result["top_k"] = [(classes[i], value) for i, value in zip(labels, values, strict=True)]
    return results
