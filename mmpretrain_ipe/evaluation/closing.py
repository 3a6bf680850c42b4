"""The last lines of a run on a user's own images: how good, how sure, and what to do next."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmpretrain_ipe.datasets.sources import Splits
from mmpretrain_ipe.datasets.sources.listing import some
from mmpretrain_ipe.evaluation.intervals import CONFIDENCE
from mmpretrain_ipe.evaluation.suspects import SUSPECTS_FILE

_WEAKEST = 3
_ORIGINS = {"lt": "test images", "cv": "cross-validated training images"}


def command(name: str, *arguments: object) -> str:
    """One of our commands, as a script if this run was started as one."""
    script = Path(sys.argv[0]).with_name(f"{name}.py") if sys.argv[0].endswith(".py") else None
    start = ["python", script] if script and script.is_file() else ["mmpretrain-ipe", name]
    return shlex.join(map(str, [*start, *arguments]))


def closing_lines(
    figures: Mapping[str, float],
    classes: Sequence[str],
    splits: Splits | None,
    model: Path,
    suspects: int,
) -> list[str]:
    """Sum up ``metrics.json``.

    Args:
        splits: The data, if it came from a ``data_source``.
        suspects: The number of rows in ``suspects.csv``.
    """
    # A drawn test split is a small sample of what was cross-validated. The user's own may differ.
    order = ("cv", "lt") if splits and splits.test_is_drawn else ("lt", "cv")
    found = [prefix for prefix in order if f"{prefix}/balanced" in figures]
    lines = ["Too few images or groups could be held out to tell how good the model is."]
    if found:
        lines = _accuracy_lines(figures, found, splits) + _class_lines(figures, found[0], classes)
    if suspects:
        lines.append(
            f"Labels to check, the most doubtful first: {model.with_name(SUSPECTS_FILE)} "
            f"({suspects:,} image{'s' * (suspects > 1)})"
        )
    lines.append(f"Next, see its mistakes and try wishes:  {command('serve', model)}")
    return [
        *lines,
        f"To label new images:  {command('predict', model, 'FOLDER', '--out', 'labels.csv')}",
    ]


def _percent(figures: Mapping[str, float], key: str) -> str:
    return f"{figures[key]:.0f}% ({figures[f'{key}_low']:.0f} to {figures[f'{key}_high']:.0f})"


def _origin(figures: Mapping[str, float], prefix: str) -> str:
    images, groups = figures[f"{prefix}/images"], figures[f"{prefix}/groups"]
    return f"{images:,} {_ORIGINS[prefix]}" + f" in {groups:,} groups" * (groups < images)


def _accuracy_lines(
    figures: Mapping[str, float], found: list[str], splits: Splits | None
) -> list[str]:
    first = found[0]
    balanced, plain, gap = (_percent(figures, f"{first}/{k}") for k in ("balanced", "top1", "ece"))
    lines = [
        f"Expect on new images, with {CONFIDENCE:.0%} intervals:",
        f"  balanced accuracy {balanced}, the mean recall over classes",
        f"  plain accuracy {plain}",
        f"  probabilities that are off by {gap.replace('%', ' points')} on average",
        f"That is from {_origin(figures, first)}.",
    ]
    for other in found[1:]:
        lines[-1] += (
            f" The {_origin(figures, other)} give {_percent(figures, f'{other}/balanced')}."
        )
    if found == ["cv", "lt"] and figures["lt/balanced_low"] > figures["cv/balanced"]:
        lines.append("Trust the lower figure: a drawn test split may share scenes with training.")
    if first == "lt" and splits and splits.twins:
        lines.append(
            f"{splits.twins:,} test image(s) have a near-duplicate in training, which flatters."
        )
    return lines


def _class_lines(figures: Mapping[str, float], prefix: str, classes: Sequence[str]) -> list[str]:
    start = "cv/class" if prefix == "cv" else "class"
    keys = {name: key for name in classes if (key := f"{start}/{name}/recall") in figures}
    weakest = sorted(keys, key=lambda name: figures[keys[name]])[:_WEAKEST]
    listed = [
        f"{name} {_percent(figures, keys[name])}" for name in weakest if figures[keys[name]] < 100
    ]
    lines = [f"Weakest classes, by recall: {', '.join(listed)}"] if listed else []
    if unscored := [name for name in classes if name not in keys]:
        lines.append(f"Not scored, for lack of images from other groups: {some(unscored)}")
    return lines
