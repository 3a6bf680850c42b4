"""Figures of what preferences do to one model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, Rectangle
from torch import Tensor

from mmpretrain_ipe.preference.groups import class_recall
from mmpretrain_ipe.preference.preference import Vector
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.preference.shares import scenario_accuracy
from mmpretrain_ipe.visualization.control import describe_tilt
from mmpretrain_ipe.visualization.findings import Findings
from mmpretrain_ipe.visualization.theme import (
    BLUE,
    FAINT,
    GROUP_LOOKS,
    INK,
    MUTED,
    ORANGE,
    new_figure,
)

_TILT_COLOURS = LinearSegmentedColormap.from_list(
    "tilt", ["#0b3a6f", BLUE, "#8fc1e3", "#9a9a9a", "#f6b26b", ORANGE, "#7d2b05"]
)
# Where all weight on the head, the middle or the tail lies in the triangle.
_CORNERS = np.array([[0, 0], [0.5, 3**0.5 / 2], [1, 0]])


def trade_off(findings: Findings) -> Figure:
    """Recall of each group as the preference tilts from the frequent to the rare classes."""
    figure = new_figure("One model, steered from the frequent to the rare classes", 4.2)
    axes, tilts = figure.subplots(), findings.control.tilts
    outcomes = findings.by_stop[findings.control.plain]
    lines = [(group.key, group.name, group.colour) for group in findings.groups]
    for key, name, colour in [*lines, ("balanced", "All", INK)]:
        if key in findings.chosen.scores:
            recall = [outcome.scores[key] for outcome in outcomes]
            style = "--" if key == "balanced" else "o-"
            axes.plot(recall, style, color=colour, lw=2, ms=4, label=f"{name} classes")
    names = [describe_tilt(tilt).replace(" ", "\n") for tilt in tilts]
    axes.set_xticks(range(0, len(tilts), 2), names[::2])
    axes.set(xlabel="Preference", ylabel="Mean recall on the test images (%)")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    return figure


def accuracy_by_scenario(findings: Findings) -> Tensor:
    """Accuracy in percent of each canonical vector, then of the user's preference, ``(P, S)``."""
    outcomes = [*findings.by_scenario, *([] if findings.request is None else [findings.chosen])]
    predicted = torch.stack([outcome.predicted for outcome in outcomes])
    recall = class_recall(predicted, findings.labels, len(findings.classes))
    return 100 * scenario_accuracy(recall, SCENARIOS, findings.train_counts, findings.test_counts)


def heatmap(findings: Findings) -> Figure:
    """Accuracy of each preference on each class distribution."""
    figure = new_figure("Accuracy (%) of each preference on each class distribution", 5.4)
    axes, accuracy = figure.subplots(), accuracy_by_scenario(findings).numpy()
    # Columns differ more than the rows within one, so plain accuracy would hide the steering.
    behind = accuracy.max(0) - accuracy
    scale = max(behind.max(), 1)
    image = axes.imshow(behind, cmap="Blues_r", vmin=0, vmax=scale, aspect="auto")
    for (row, column), value in np.ndenumerate(accuracy):
        best = behind[row, column] < 1e-9
        colour = "white" if behind[row, column] < 0.45 * scale else INK
        weight = "bold" if best else "normal"
        axes.text(column, row, f"{value:.1f}", ha="center", va="center", c=colour, weight=weight)
    names = [describe_tilt(scenario.slope) for scenario in SCENARIOS]
    for index in range(len(names)):
        axes.add_patch(Rectangle((index - 0.5, index - 0.5), 1, 1, fill=False, ec="white", lw=1.5))
    axes.set_xticks(range(len(names)), [name.replace(" ", "\n") for name in names], size=9)
    axes.set_yticks(range(len(accuracy)), [*names, "yours"][: len(accuracy)])
    axes.set(xlabel="Which classes are more common in use", ylabel="Preference")
    axes.grid(False)
    bar = figure.colorbar(image, label="Points behind the best of the column", pad=0.02, aspect=30)
    bar.ax.invert_yaxis()
    return figure


def preference_space(findings: Findings) -> Figure:
    """The anchors and the scenarios' sentences in the triangle of all preferences."""
    figure = new_figure("Anchors and sentences in preference space", 4.6)
    axes, key = figure.subplots(1, 2, width_ratios=(1, 1.05))
    axes.add_patch(Polygon(_CORNERS, fc="#f7f9fb", ec=FAINT, lw=1.5))
    for corner, (name, colour) in zip(_CORNERS, GROUP_LOOKS, strict=True):
        shift = (0, 10 if corner[1] else -14)
        words: dict[str, Any] = dict(ha="center", va="center", color=colour, weight="bold")
        axes.annotate(name, corner, shift, textcoords="offset points", **words)
    entries = []
    for index, scenario in enumerate(SCENARIOS):
        shade = _TILT_COLOURS(index / (len(SCENARIOS) - 1))
        if anchors := findings.anchors.get(scenario.name):
            axes.plot(*_place(anchors), "o", color=shade, ms=5, mec="white", mew=0.4, zorder=4)
        look = dict(color=shade, mec="white", ms=10, zorder=3, label=f"“{scenario.sentence}”")
        entries += axes.plot(*_place([findings.sentences[scenario.name]]), "D", **look)
    entries.append(Line2D([], [], ls="", marker="o", ms=4.5, c=MUTED, label="Anchors, by colour"))
    if findings.request is not None:
        look = dict(color=INK, mec="white", ms=15, zorder=5, label="Your preference")
        entries += axes.plot(*_place([findings.vector]), "*", **look)
    axes.set(aspect="equal", xlim=(-0.1, 1.06), ylim=(-0.08, 0.94))
    key.legend(handles=entries, loc="center left", fontsize=9.5, labelspacing=0.9, borderpad=0)
    axes.set_axis_off()
    key.set_axis_off()
    return figure


def _place(vectors: Sequence[Vector]) -> np.ndarray:
    """Vectors that sum to 1 as points of the triangle, shape ``(2, K)``."""
    return (np.array(vectors) @ _CORNERS).T
