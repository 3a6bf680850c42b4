"""Keeping a run from building cues that its losses would not use."""

from collections.abc import Mapping
from typing import Any


def without_idle_cues(dataset: Mapping[str, Any], model: Mapping[str, Any]) -> dict[str, Any]:
    """A dataset's config, less the steps whose cues all have a loss that is None or weighs 0."""
    losses = model.get("cue_losses") or {}
    idle = {cue for cue, loss in losses.items() if not loss or loss.get("loss_weight") == 0}
    if not idle or "pipeline" not in dataset:
        return dict(dataset)
    steps = [step for step in dataset["pipeline"] if not cues_of(step) or cues_of(step) - idle]
    return {**dataset, "pipeline": steps}


def cues_of(step: Mapping[str, Any]) -> set[str]:
    """The cues that a pipeline's step adds."""
    if step.get("type") == "ExpandLabelsVLM":
        return {"vlm", "embedding"} if step.get("embedding") else {"vlm"}
    return {"llm"} if step.get("type") == "ExpandLabelsLLM" else set()
