"""Keeping a run from building cues that its losses would not use."""

from collections.abc import Mapping
from typing import Any

from mmpretrain_ipe.datasets.pipelines import type_name
from mmpretrain_ipe.datasets.wrappers import map_innermost


def without_idle_cues(dataset: Mapping[str, Any], model: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's config, less the steps whose cues all have a loss that is None or weighs 0."""
    losses = model.get("cue_losses") or {}
    idle = {cue for cue, loss in losses.items() if not loss or loss.get("loss_weight") == 0}

    def without(inner: Mapping[str, Any]) -> Mapping[str, Any]:
        if not idle or "pipeline" not in inner:
            return inner
        steps = [step for step in inner["pipeline"] if not cues_of(step) or cues_of(step) - idle]
        return {**inner, "pipeline": steps}

    return dict(map_innermost(without, dataset))


def cues_of(step: Mapping[str, Any]) -> set[str]:
    """The cues that a pipeline's step adds."""
    if type_name(step) == "ExpandLabelsVLM":
        return {"vlm", "embedding"} if step.get("embedding") else {"vlm"}
    return {"llm"} if type_name(step) == "ExpandLabelsLLM" else set()
