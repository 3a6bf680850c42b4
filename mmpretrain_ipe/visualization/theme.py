"""The words and colours that the page and its figures share."""

from typing import Any

from matplotlib.figure import Figure

from mmpretrain_ipe.preference.preference import GROUPS

INK, MUTED, FAINT = "#1d2733", "#566474", "#dde3ea"
BLUE, GREEN, ORANGE, PURPLE = "#2166ac", "#1f7757", "#b44c06", "#7b3fa0"
#: The name and the colour of the head, the middle and the tail.
GROUP_LOOKS = tuple(zip(map(str.capitalize, GROUPS), (BLUE, GREEN, ORANGE), strict=True))
STYLE: dict[str, Any] = {
    # Without this, a class name with two dollar signs would be read as a formula.
    "text.parse_math": False,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "grid.color": FAINT,
    "legend.frameon": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "savefig.dpi": 150,
}


def new_figure(title: str, height: float) -> Figure:
    """An empty figure of the report's width, in inches."""
    figure = Figure(figsize=(10, height), layout="constrained")
    figure.suptitle(title, x=0.005, ha="left", fontsize=12.5, fontweight="bold")
    return figure
