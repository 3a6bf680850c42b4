"""Figures that go class by class, from the most frequent to the rarest."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from torch import Tensor

from mmpretrain_ipe.preference.groups import class_precision, class_recall
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.preference.shares import scenario_shares
from mmpretrain_ipe.visualization.findings import Findings, confused_pairs, predicted_mix
from mmpretrain_ipe.visualization.lettering import letter
from mmpretrain_ipe.visualization.theme import FAINT, INK, MUTED, PURPLE, new_figure

_MOST_NAMED = 50
_BINS = 20
_BY_RANK = "Classes, from most frequent to rarest"


def class_counts(findings: Findings) -> Figure:
    """Training and test images of each class."""
    figure = new_figure("Images of each class", 3.2 + _room_for_names(findings))
    axes, order = figure.subplots(), findings.order
    train, test = findings.train_counts[order].numpy(), findings.test_counts[order].numpy()
    ranks, named = np.arange(1, len(order) + 1), len(order) <= _MOST_NAMED
    for group in findings.groups:
        inside = group.mask[order].numpy()
        look: dict[str, Any] = dict(color=group.colour, label=f"Training, {group.name.lower()}")
        if named:
            axes.bar(ranks[inside], train[inside], **look)
        else:
            axes.stairs(train[inside], _edges(ranks[inside]), fill=True, **look)
    size, edge = (6, 1) if named else (3, 0)
    axes.plot(ranks[test > 0], test[test > 0], "o", c=INK, ms=size, mec="w", mew=edge, label="Test")
    if train.max() > 20 * train.min():
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.8)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylabel("Images (log scale)")
    else:
        axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.set_ylabel("Images")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    _class_axis(axes, findings)
    _legend_above(axes)
    return figure


def recall_and_precision(findings: Findings) -> Figure:
    """Both scores of each class under the report's preference."""
    figure = new_figure("Recall and precision of each class", 4.6 + _room_for_names(findings))
    order, panels = findings.order, figure.subplots(2, sharex=True)
    ranks = np.arange(1, len(order) + 1)
    measures = {"Recall": class_recall, "Precision": class_precision}
    for axes, (title, measure) in zip(panels, measures.items(), strict=True):
        values = 100 * measure(findings.chosen.predicted, findings.labels, len(order))[order]
        for group in findings.groups:
            inside = group.mask[order].numpy()
            x, y = ranks[inside], values.numpy()[inside]
            if len(order) <= _MOST_NAMED:
                axes.vlines(x, 0, y, color=group.colour, alpha=0.35, lw=2)
            # Fainter dots show where thousands of classes pile up on one score.
            size, alpha = np.clip(2000 / len(order), 5, 40), np.clip(500 / len(order), 0.1, 1)
            axes.scatter(x, y, size, color=group.colour, alpha=alpha, lw=0)
            axes.plot([], [], "o", color=group.colour, label=group.name)
        if len(order) > _MOST_NAMED:
            axes.plot(*_binned(values), color=INK, label="Mean of neighbours")
        axes.set(ylim=(-5, 105), ylabel=f"{title} (%)")
    _class_axis(panels[1], findings)
    _legend_above(panels[0])
    return figure


def confusions(findings: Findings) -> Figure:
    """The commonest mistakes under the report's preference."""
    pairs = confused_pairs(findings.chosen.predicted, findings.labels)
    figure = new_figure("Most confused pairs (true → predicted)", 1.3 + 0.3 * len(pairs))
    axes = figure.subplots()
    if not pairs:
        axes.set_axis_off()
        axes.text(0, 0.5, "Every test image is classified correctly.")
        return figure
    names = letter({label: findings.classes[label] for pair in pairs for label in pair[:2]})
    bars = axes.barh(range(len(pairs)), [images for *_, images in pairs], color=MUTED)
    shares = [f"{images} of {findings.test_counts[true]}" for true, _, images in pairs]
    axes.bar_label(bars, shares, padding=4)
    # The mark keeps a right-to-left name from turning the pair around.
    texts = [f"\u200e{names.texts[true]}\u200e → {names.texts[taken]}" for true, taken, _ in pairs]
    axes.set_yticks(range(len(pairs)), texts, family=names.families, color=INK)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("Test images")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.grid(False)
    return figure


def class_mix(findings: Findings) -> Figure:
    """True and predicted shares of the classes: as tested, and in the two extreme scenarios."""
    figure = new_figure("Predicted against true class mix", 3.7)
    labels, tested, order = findings.labels, findings.test_counts, findings.order
    cases = [("The test images as they are", tested / len(labels), findings.chosen)]
    for index, word in ((0, "frequent"), (-1, "rare")):
        scenario = SCENARIOS[index]
        title = f"If {word} classes were {max(scenario.slope, 1 / scenario.slope):g}× as common"
        shares = scenario_shares(scenario, findings.train_counts, tested)
        cases.append((title, shares, findings.by_scenario[index]))
    panels = figure.subplots(1, len(cases), sharey=True)
    for axes, (title, shares, steered) in zip(panels, cases, strict=True):
        width = 0.85 * max(1, len(order) / _BINS)
        axes.bar(*_binned(100 * shares[order]), width, color=FAINT, label="True")
        lines = [(findings.balanced, MUTED, "Predicted, balanced")]
        if steered is not findings.chosen:
            lines.append((steered, PURPLE, "Predicted, matching preference"))
        elif findings.request is not None:
            lines.append((steered, INK, "Predicted, your preference"))
        for outcome, colour, label in lines:
            mix = predicted_mix(outcome.predicted, labels, shares)
            style = "o--" if colour == MUTED else "o-"
            axes.plot(*_binned(100 * mix[order]), style, ms=3, color=colour, label=label)
        axes.set_title(title)
        axes.set_xticks([1, len(order)], ["most frequent", "rarest"])
        for tick, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            tick.set(horizontalalignment=side)
        axes.grid(False)
    panels[0].set_ylabel("Share of one class (%)")
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=4)
    return figure


def _binned(values: Tensor) -> tuple[list[float], list[float]]:
    """The mean rank and the mean value of each run of neighbouring classes."""
    runs = min(_BINS, len(values))
    ranks = np.array_split(np.arange(1, len(values) + 1), runs)
    return [r.mean() for r in ranks], [float(v.nanmean()) for v in values.tensor_split(runs)]


def _edges(ranks: np.ndarray) -> np.ndarray:
    return np.append(ranks - 0.5, ranks[-1] + 0.5)


def _room_for_names(findings: Findings) -> float:
    """Inches for upright names under the axis."""
    if len(findings.classes) > _MOST_NAMED:
        return 0
    return min(1.5, 0.07 * max(map(len, findings.classes)))


def _class_axis(axes: Axes, findings: Findings) -> None:
    size = len(findings.classes)
    axes.set(xlabel=_BY_RANK, xlim=(0.4, size + 0.6))
    if size > _MOST_NAMED:
        axes.xaxis.set_major_formatter("{x:,.0f}")
        return
    names = letter({label: findings.classes[label] for label in findings.order.tolist()})
    texts = list(names.texts.values())
    upright = size * max(map(len, texts)) > 70
    axes.set_xticks(
        range(1, size + 1), texts, family=names.families, size=9, rotation=90 * upright, color=INK
    )


def _legend_above(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
