"""What the page's script is given. It adds up counts, and estimates nothing."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from mmpretrain_ipe.visualization.control import describe_tilt
from mmpretrain_ipe.visualization.findings import Findings, Outcome
from mmpretrain_ipe.visualization.summary import describe_trade


def class_data(
    classes: Sequence[str], train_counts: Tensor, other_names: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """The part that needs no labelled images."""
    others = {label: other_names.get(name) for label, name in enumerate(classes)}
    return dict(
        classes=list(classes),
        train=train_counts.tolist(),
        other_names={label: names for label, names in others.items() if names},
    )


def page_data(findings: Findings) -> dict[str, Any]:
    """The classes, their groups, and the outcome at every stop of the sliders."""
    control, counts = findings.control, findings.train_counts
    groups = [
        dict(
            key=group.key,
            name=group.name,
            colour=group.colour,
            size=int(group.mask.sum()),
            fewest=int(counts[group.mask].min()),
            most=int(counts[group.mask].max()),
        )
        for group in findings.groups
    ]
    earlier = [None, *findings.by_stop[:-1]]
    stops = zip(findings.by_stop, control.values, control.titles, earlier, strict=True)
    given = findings.request
    return dict(
        **class_data(findings.classes, counts, findings.other_names),
        test=findings.test_counts.tolist(),
        groups=groups,
        tilts=[describe_tilt(tilt) for tilt in control.tilts],
        middles=control.middles,
        stops=[outcome_data(findings, *stop) for stop in stops],
        given=given and outcome_data(findings, findings.chosen, given, "Your preference"),
    )


def option_for(value: str, files: Mapping[str, str]) -> str:
    """What to add to a command for a preference, with the options whose files it is read by."""
    return shlex.join(["--preference", value, *(word for pair in files.items() for word in pair)])


def outcome_data(
    findings: Findings, outcome: Outcome, value: str, title: str, earlier: Outcome | None = None
) -> dict[str, Any]:
    """One outcome. All its confusions are there, but only as changes to an earlier outcome's.

    Args:
        value: The preference as a user types it.
    """
    labels = findings.labels
    before = labels if earlier is None else earlier.predicted
    return dict(
        title=title,
        value=value,
        option=option_for(value, findings.read_with if outcome is findings.chosen else {}),
        scores=outcome.scores,
        intervals={key: [round(end, 1) for end in ends] for key, ends in outcome.intervals.items()},
        trade=describe_trade(findings, outcome),
        changes=confusion_changes(before, outcome.predicted, labels, len(findings.classes)),
    )


def confusion_changes(before: Tensor, after: Tensor, labels: Tensor, size: int) -> list[list[int]]:
    """List [true label, wrong label, more images] between two predictions. Shapes are ``(N,)``."""
    predicted, truth = torch.cat([before, after]), labels.repeat(2)
    signs = torch.tensor([-1, 1]).repeat_interleave(len(labels))
    counted = (predicted != truth) & (before != after).repeat(2)
    pairs, place = (truth * size + predicted)[counted].unique(return_inverse=True)
    more = torch.zeros_like(pairs).index_add_(0, place, signs[counted])
    return torch.stack([pairs // size, pairs % size, more], 1)[more != 0].tolist()
