"""The self-contained page, and its figures as files beside it."""

import shlex
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined

from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.visualization import class_figures, preference_figures
from mmpretrain_ipe.visualization.control import describe_tilt
from mmpretrain_ipe.visualization.findings import Findings, Outcome, confused_pairs
from mmpretrain_ipe.visualization.privacy import without_machine_paths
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
    environment = Environment(
        loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    counts = findings.train_counts
    return environment.get_template("report.html").render(
        findings=findings,
        data=_page_data(findings),
        images={name: b64encode(png).decode() for name, png in images.items()},
        most=int(counts.max()),
        fewest=int(counts.min()),
        searched=any(len(vectors) > 1 for vectors in findings.anchors.values()),
    )


def _page_data(findings: Findings) -> dict[str, Any]:
    """What the page's script shows. It looks outcomes up, and estimates none."""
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
    stops = zip(findings.by_stop, control.values, strict=True)
    return dict(
        classes=list(findings.classes),
        train=counts.tolist(),
        test=findings.test_counts.tolist(),
        groups=groups,
        tilts=[describe_tilt(tilt) for tilt in control.tilts],
        middles=control.middles,
        stops=[_outcome_data(findings, outcome, value) for outcome, value in stops],
        given=findings.request and _outcome_data(findings, findings.chosen, findings.request),
    )


def _outcome_data(findings: Findings, outcome: Outcome, value: str) -> dict[str, Any]:
    predicted, labels, size = outcome.predicted, findings.labels, len(findings.classes)
    return dict(
        option=shlex.join(["--preference", value]),
        scores=outcome.scores,
        correct=labels[predicted == labels].bincount(minlength=size).tolist(),
        predicted=predicted.bincount(minlength=size).tolist(),
        pairs=confused_pairs(predicted, labels),
    )
