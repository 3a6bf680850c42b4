"""The self-contained page, and its figures as files beside it."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

import matplotlib.style

from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.visualization import class_figures, preference_figures
from mmpretrain_ipe.visualization.findings import Findings
from mmpretrain_ipe.visualization.page_data import page_data
from mmpretrain_ipe.visualization.privacy import without_machine_paths
from mmpretrain_ipe.visualization.summary import summarise
from mmpretrain_ipe.visualization.templates import BASE_SCRIPTS, SCORE_SCRIPTS, render
from mmpretrain_ipe.visualization.theme import STYLE

FIGURES = {
    "trade_off": preference_figures.trade_off,
    "class_counts": class_figures.class_counts,
    "recall_precision": class_figures.recall_and_precision,
    "confusions": class_figures.confusions,
    "heatmap": preference_figures.heatmap,
    "preference_space": preference_figures.preference_space,
    "class_mix": class_figures.class_mix,
}
_MOST_SUSPECTS = 15


def figure_paths(page: Path) -> dict[str, Path]:
    """Where each figure of a page goes: beside it, as ``<page>_<figure>.png``."""
    return {name: page.with_name(f"{page.stem}_{name}.png") for name in FIGURES}


def write_page(findings: Findings, page: Path) -> list[Path]:
    """Write the page and its figures, and return the figures' paths."""
    images = _draw(findings)
    files = {path: images[name] for name, path in figure_paths(page).items()}
    # A folder's name can hold bytes that are no text.
    html = _render(without_machine_paths(findings), images).encode("utf-8", errors="replace")
    for path, content in {**files, page: html}.items():
        with writing(path) as partial:
            partial.write_bytes(content)
    return list(files)


def _draw(findings: Findings) -> dict[str, bytes]:
    images = {}
    # Starting from the defaults keeps out a user's matplotlibrc, which could send names to TeX.
    with matplotlib.style.context(["default", STYLE]):
        for name, figure in FIGURES.items():
            buffer = BytesIO()
            figure(findings).savefig(buffer, format="png")
            images[name] = buffer.getvalue()
    return images


def _render(findings: Findings, images: dict[str, bytes]) -> str:
    return render(
        "report.html",
        [*BASE_SCRIPTS, *SCORE_SCRIPTS, "report"],
        findings=findings,
        data=page_data(findings),
        points=summarise(findings, findings.chosen),
        images={name: b64encode(png).decode() for name, png in images.items()},
        most_suspects=_MOST_SUSPECTS,
        searched=any(len(vectors) > 1 for vectors in findings.anchors.values()),
    )
