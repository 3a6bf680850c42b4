"""Choosing the pictures behind a count, and correcting their labels."""

from typing import Any, Literal

import numpy as np

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.serving.evidence import Evidence
from mmpretrain_ipe.serving.schemas import SteerRequest
from mmpretrain_ipe.serving.service import Service
from mmpretrain_ipe.steering.review import Trial

_AT_A_TIME = 12


class PicturesRequest(SteerRequest):
    """Which pictures to list.

    Attributes:
        labels: The set that is missed or falsely alarmed, or a pair's true and predicted label.
        shown: The pictures that the page has already.
    """

    kind: Literal[
        "mistakes",
        "missed",
        "false_alarms",
        "pair",
        "review",
        "unfamiliar",
        "suspects",
        "corrected",
    ]
    labels: list[int] = []  # noqa: RUF012 (pydantic copies it)
    shown: list[int] = []  # noqa: RUF012


def list_pictures(service: Service, request: PicturesRequest) -> dict[str, Any]:
    """The next pictures of a kind, the worst first, and how many are left after them."""
    gallery, evidence, trial = service.gallery, service.evidence, None
    everything = range(len(gallery.pictures))
    numbers: list[int] = []
    if evidence and service.test_images:
        trial = evidence.trial(service.policy(request.preference))
        numbers = _test_images(evidence, trial, request)
    if request.kind == "suspects":
        numbers = list(everything[service.test_images :])
    elif request.kind == "corrected":
        numbers = [number for number in everything if gallery.correction(number)]
    shown = set(request.shown)
    numbers = [number for number in numbers if number not in shown]
    pictures = [_describe(service, trial, number) for number in numbers[:_AT_A_TIME]]
    return dict(pictures=pictures, left=len(numbers) - len(pictures))


def _test_images(evidence: Evidence, trial: Trial, request: PicturesRequest) -> list[int]:
    member, alarm = np.isin(trial.truth, request.labels), np.isin(trial.labels, request.labels)
    chosen = {
        "mistakes": ~trial.right,
        "missed": member & ~alarm,
        "false_alarms": ~member & alarm,
        "pair": np.isin(trial.truth, request.labels[:1])
        & np.isin(trial.labels, request.labels[1:]),
        "review": trial.needs_review,
        "unfamiliar": evidence.findings.unfamiliar.numpy(),
    }.get(request.kind, np.zeros_like(member))
    # The worst mistake is the surest one, and the first image to review the least sure.
    rank = trial.probability if request.kind == "review" else -trial.probability
    order = np.argsort(rank, kind="stable")
    return order[chosen[order]].tolist()


def _describe(service: Service, trial: Trial | None, number: int) -> dict[str, Any]:
    if trial and service.evidence and number < service.test_images:
        answer = dict(
            predicted=service.steerer.classes[trial.labels[number]],
            probability=float(trial.probability[number]),
            needs_review=bool(trial.needs_review[number]),
            unfamiliar=bool(service.evidence.findings.unfamiliar[number]),
        )
    else:
        suspect = service.suspects[number - service.test_images]
        answer = dict(predicted=suspect.likelier, probability=suspect.likelier_probability)
    return dict(
        number=number, name=service.gallery.name(number), **answer, **_label(service, number)
    )


def _label(service: Service, number: int) -> dict[str, str | None]:
    correction = service.gallery.correction(number)
    if correction:
        return dict(label=correction.label, was=correction.was)
    return dict(label=service.gallery.pictures[number].label, was=None)


def correct(service: Service, number: int, label: int) -> dict[str, str | None]:
    """Write a picture's label to the corrections file, and score a test image by it from now on."""
    classes = service.steerer.classes
    if label not in range(len(classes)):
        raise UserError(f"there is no class {label}.")
    service.gallery.correct(number, classes[label])
    if service.evidence and number < service.test_images:
        service.evidence.relabel(number, label)
    return _label(service, number)
