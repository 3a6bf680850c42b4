"""A Steerer as plain data, which is its part of ``model.pth``."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.rules_file import from_plain, to_plain
from mmpretrain_ipe.steering.calibration import Calibration
from mmpretrain_ipe.steering.familiarity import Familiarity
from mmpretrain_ipe.steering.heads import FixedScores
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.mix import labelled_mix
from mmpretrain_ipe.steering.steerer import Fitted, Steerer

State = Mapping[str, Any]
#: The keys of the state, and their types.
STATE_TYPES: dict[str, Any] = {
    "temperature": float | int,
    "class_bias": Tensor,
    "class_mix": Tensor,
    "keep_prior": bool,
    "anchors": dict,
    "correction": Tensor,
    "held_out_features": Tensor,
    "held_out_labels": Tensor,
    "held_out_groups": Tensor,
    "held_out_unfamiliar": Tensor | None,
    "held_out_are_scores": bool,
    "familiarity": dict | None,
    "other_names": dict,
    "preference": dict | str | None,
}


def steerer_state(steerer: Steerer) -> dict[str, Any]:
    """What a Steerer has learnt, its class names and its default preference."""
    fitted, labelled = steerer.fitted, steerer.fitted.labelled
    nothing, default = torch.zeros(0, dtype=torch.long), steerer.read(None)
    return {
        "temperature": fitted.calibration.temperature,
        "class_bias": fitted.calibration.bias,
        "class_mix": fitted.mix,
        "keep_prior": steerer.keep_prior,
        "anchors": fitted.anchors,
        "correction": fitted.correction,
        "held_out_features": torch.zeros(0) if labelled is None else labelled.inputs,
        "held_out_labels": nothing if labelled is None else labelled.labels,
        "held_out_groups": nothing if labelled is None else labelled.groups,
        "held_out_unfamiliar": None if labelled is None else labelled.unfamiliar,
        "held_out_are_scores": labelled is not None and labelled.head is not steerer.scoring.head,
        "familiarity": fitted.familiarity and fitted.familiarity.state(),
        "other_names": {name: names for name, names in steerer.index.other_names.items() if names},
        "preference": to_plain(default) if isinstance(default, Preference) else default,
    }


def with_state(steerer: Steerer, state: State) -> Steerer:
    """A Steerer for the same head and reader, with a saved state. Other names add up."""
    head, default = steerer.scoring.head, state["preference"]
    held_out = (
        state[f"held_out_{part}"] for part in ("features", "labels", "groups", "unfamiliar")
    )
    scored_by = (
        FixedScores(prior_exponent=head.prior_exponent) if state["held_out_are_scores"] else head
    )
    fitted = Fitted(
        Calibration(state["temperature"], state["class_bias"]),
        state["class_mix"],
        Labelled(scored_by, *held_out) if len(state["held_out_labels"]) else None,
        state["anchors"],
        state["correction"],
        state["familiarity"] and Familiarity.from_state(state["familiarity"]),
    )
    names = {
        name: [*state["other_names"].get(name, ()), *others]
        for name, others in steerer.index.other_names.items()
    }
    default = from_plain(default) if isinstance(default, Mapping) else default
    counts, reader = steerer.scoring.counts, steerer.reader
    return Steerer(names, counts, reader, head, default, state["keep_prior"]).adopt(fitted)


def from_format_1(checkpoint: State) -> dict[str, Any]:
    """The keys that format 1 lacks. It had no bias by class, and keeps its labels without one."""
    labels, counts = checkpoint["held_out_labels"], torch.tensor(checkpoint["class_counts"])
    return {
        "class_bias": torch.zeros(len(counts)),
        "class_mix": labelled_mix(labels, counts),
        "keep_prior": False,
        "held_out_groups": torch.arange(len(labels)),
        "held_out_unfamiliar": None,
        "held_out_are_scores": False,
        "familiarity": None,
        "other_names": {},
        "preference": None,
    }
