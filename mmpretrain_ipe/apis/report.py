"""The report as a function: from a checkpoint and its test images to a page."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from mmengine.dataset import Compose
from torch import Tensor
from tqdm import tqdm

from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.loaders import StreamingLoader
from mmpretrain_ipe.datasets.sources import SOURCES, Split
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.engine.checkpoint import MODEL_FILE, Checkpoint, seen_images
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.engine.features import extract
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.scores import summary_scores
from mmpretrain_ipe.fileio.outputs import check_output
from mmpretrain_ipe.models.classifier import IPEClassifier, Steering
from mmpretrain_ipe.models.steering import steer, to_steering
from mmpretrain_ipe.preference.language import scenario_readings
from mmpretrain_ipe.preference.preference import Preference, Vector
from mmpretrain_ipe.preference.reading import is_auto, read_preference
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.visualization.control import choose_control
from mmpretrain_ipe.visualization.findings import Findings, Outcome
from mmpretrain_ipe.visualization.page import figure_paths, write_page

_BATCH_SIZE = 64


@dataclass(frozen=True)
class Report:
    """The files that were written, and what the audit noted about the test images."""

    page: Path
    figures: list[Path]
    notes: list[str]


def write_report(
    checkpoint: str | Path,
    data: str | Path | None = None,
    out: str | Path | None = None,
    preference: str | Path | Sequence[float] | None = None,
    reader: str | Path | None = None,
) -> Report:
    """Score a model on its test images and write the page, as ``tools/report.py`` does.

    Args:
        checkpoint: A ``model.pth``, or the work directory that holds it.
        data: A folder or a CSV, in place of the data that the model was trained from.
        out: The page. The default is ``report.html`` beside the checkpoint.
        preference: What the page opens with: a sentence, numbers, a CSV's path, or ``"auto"``.
        reader: A retrained sentence reader.
    """
    path = Path(checkpoint).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    page = Path(out).expanduser() if out else path.parent / "report.html"
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"--out {page} is not an HTML file. Give a name such as report.html.")
    for output in (page, *figure_paths(page).values()):
        check_output(output, [path, data, preference, reader])
    model, pipeline, stored = load_model(path)
    # A bad reader or preference stops the run here, before the long pass over the images.
    sentences = _sentence_vectors(model, reader)
    request = preference
    if preference is not None and not is_auto(preference):
        request = read_preference(preference, model.classes, reader)  # type: ignore[assignment]

    split, notes = _test_split(stored, data, path)
    features = _features(model, pipeline, split, stored)
    labels, counts = torch.tensor(split.labels), model.class_counts.cpu()
    control = choose_control(len(labels), len(counts))
    chosen = steer(model, request, features, reader)
    vectors = [*(scenario.vector for scenario in SCENARIOS), *control.vectors]
    steerings = [chosen, *(Steering(torch.tensor(vector)) for vector in vectors)]
    first, *rest = (
        Outcome(predicted, summary_scores(predicted, labels, counts))
        for predicted in _labels(model, features, steerings)
    )
    findings = Findings(
        title="/".join(path.absolute().parts[-2:]),
        classes=model.classes,
        train_counts=counts,
        labels=labels,
        notes=notes,
        request=None if preference is None else _as_typed(preference),
        explanation=chosen.explanation[:1],
        vector=tuple(chosen.vector.tolist()),
        chosen=first,
        by_scenario=rest[: len(SCENARIOS)],
        control=control,
        by_stop=rest[len(SCENARIOS) :],
        anchors=model.calibration.anchors,
        sentences=sentences,
    )
    return Report(page, write_page(findings, page), notes)


def _test_split(stored: Checkpoint, data: str | Path | None, path: Path) -> tuple[Split, list[str]]:
    """Read the test images through a registered source, which a checkpoint can only name."""
    config = stored["config"].get("data_source")
    if not config and data is None:
        raise UserError(f"{path} does not say where its data is. Pass test images as --data.")
    with config_errors(f"data_source in {path}"):
        options = {**(config or {"type": "FileSource"})}
        kind = str(options.pop("type"))
        if kind not in SOURCES.module_dict:
            raise UserError(
                f"{path} names {kind}, which is not a registered data source. If it is your own, "
                "import its module and call write_report."
            )
        source = SOURCES.module_dict[kind](**options | ({} if data is None else {"root": data}))
    if getattr(source, "root", None):
        # A source downloads only into its default folder, which it knows by the relative path.
        source.root = Path(source.root).absolute()
    split, notes = source.load_test(stored["classes"], seen_images(stored))
    if not len(split):
        raise UserError("the data has no test image to score. Pass other images as --data.")
    if not config:
        notes = [*notes, "The model has no record of its training images, so none was left out."]
    return split, notes


def _features(model: IPEClassifier, pipeline: Compose, split: Split, stored: Checkpoint) -> Tensor:
    """Run the backbone as the training's own test did, so that the figures agree with it."""
    config = stored["config"]
    testing = config.get("test_cfg") or {}
    if testing.get("fp16"):
        model.predict_precision = "bf16"
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    dataset = LongTailDataset(split, model.classes, [])
    dataset.pipeline = pipeline
    workers = (config.get("test_dataloader") or {}).get("num_workers", 0)
    loader = StreamingLoader(dataset, range(len(split)), _BATCH_SIZE, False, workers, pin=True)
    batches = extract(model, loader, bool(testing.get("flip")))
    return torch.cat([batch["inputs"] for batch in batches])


def _labels(model: IPEClassifier, features: Tensor, steerings: Sequence[Steering]) -> Tensor:
    """As ``model.labels``, with a progress bar for the minutes that thousands of classes take."""
    chunks = tqdm(list(model.chunks(features)), desc="Trying preferences", unit="batch", delay=3)
    return torch.cat([model.labels(chunk, steerings) for chunk in chunks], dim=1)


def _sentence_vectors(model: IPEClassifier, reader: str | Path | None) -> dict[str, Vector]:
    """The vector that this model applies for each scenario's sentence."""
    readings = scenario_readings(reader)
    preferences = {s.name: Preference(readings[s.name], text=s.sentence) for s in SCENARIOS}
    return {
        name: tuple(to_steering(model, preference, reader).vector.tolist())
        for name, preference in preferences.items()
    }


def _as_typed(preference: str | Path | Sequence[float]) -> str:
    if isinstance(preference, str | Path):
        return os.fspath(preference)
    return ",".join(str(float(number)) for number in preference)
