"""Steering a file of scores or a saved model, and judging the result on labelled images."""

from pathlib import Path

import torch
from torch import Tensor

from mmpretrain_ipe.apis.scores.classes import read_classes
from mmpretrain_ipe.apis.scores.reading import Scores, read_scores
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.scores import all_scores, class_scores, detailed_scores
from mmpretrain_ipe.preference.names_file import Names, other_names
from mmpretrain_ipe.preference.reading import Request
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.scenario_vectors import scenario_vectors
from mmpretrain_ipe.steering.state import steerer_state
from mmpretrain_ipe.steering.steerer import Steerer


def fit_to_file(
    path: Path,
    classes: Path | None = None,
    names: Names | None = None,
    reader: str | Path | None = None,
) -> tuple[Steerer, Scores]:
    """Calibrate on a file of labelled scores.

    Args:
        classes: A list of the classes, with or without their training counts.
    """
    listed, counts = read_classes(classes) if classes else (None, None)
    scores = read_scores(path, listed)
    if not len(scores.labels):
        raise UserError(f'{path} has no labels. Give the true classes in a column "label".')
    if counts is None and scores.file.class_counts is not None:
        counts = [int(scores.file.class_counts[column]) for column in scores.columns]
    steerer = Steerer(other_names(names, scores.classes), counts, reader)
    return steerer.fit(scores.labelled, scores.labels, scores.groups), scores


def score_labelled(
    steerer: Steerer, policy: Policy, inputs: Tensor, labels: Tensor, groups: Tensor
) -> dict[str, float]:
    """The figures of ``metrics.json`` for labelled images, given as features or scores."""
    scoring, vectors = steerer.scoring, scenario_vectors(steerer, SCENARIOS)
    predicted, chances, steered = [], [], []
    for logits in scoring.scorers(inputs):
        decision = policy.decide(logits)
        predicted.append(decision.labels)
        chances.append(decision.probability)
        steered.append(scoring.labels(logits, list(vectors.values())))
    found, further = torch.cat(predicted), dict(zip(vectors, torch.cat(steered, 1), strict=True))
    right = policy.is_right(found, labels)
    chance, counts = torch.cat(chances), scoring.counts
    details = detailed_scores(found, labels, chance, right, groups, counts)
    return (
        all_scores(labels, found, chance, right, further, counts, SCENARIOS)
        | {f"lt/{name}": value for name, value in details.items()}
        | class_scores(found, labels, groups, steerer.classes)
    )


def save_default(
    checkpoint: str | Path,
    preference: Request | None,
    names: Names | None = None,
    reader: str | Path | None = None,
) -> None:
    """Store in a ``model.pth`` the preference that holds when none is given. None removes it.

    The model keeps the reading, so it needs no sentence reader for it later.

    Args:
        names: Other names for the classes, which the model then keeps too.

    Raises:
        PreferenceError: If the preference cannot be read or met. The file then stays as it is.
    """
    # A table of scores needs no network, and MMPretrain takes seconds to import.
    from mmpretrain_ipe.engine.assembly import load_model
    from mmpretrain_ipe.engine.checkpoint import write_checkpoint

    path = Path(checkpoint).expanduser().resolve()
    saved = load_model(path)
    steerer = saved.steerer(reader, names)
    steerer.set_default(preference)
    write_checkpoint(saved.checkpoint | steerer_state(steerer), path)
