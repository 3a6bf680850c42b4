"""The report as a function: from a checkpoint and its test images to a page."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from mmengine.dataset import Compose
from torch import Tensor

from mmpretrain_ipe.apis.outcomes import find_outcomes
from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.loaders import StreamingLoader
from mmpretrain_ipe.datasets.sources import SOURCES, FileSource, Split
from mmpretrain_ipe.datasets.sources.corrections import CORRECTIONS_FILE
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.engine.checkpoint import MODEL_FILE, Checkpoint, seen_images
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.engine.features import FeatureStore, extract
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.suspects import SUSPECTS_FILE, Suspect, read_suspects
from mmpretrain_ipe.fileio.files import user_cache
from mmpretrain_ipe.fileio.outputs import check_output
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.names_file import Names
from mmpretrain_ipe.preference.reading import Request
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.scenario_vectors import scenario_vectors
from mmpretrain_ipe.steering.steerer import Steerer
from mmpretrain_ipe.visualization.findings import Findings, SuspectLabel
from mmpretrain_ipe.visualization.page import figure_paths, write_page
from mmpretrain_ipe.visualization.privacy import short_name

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
    preference: Request | None = None,
    reader: str | Path | None = None,
    names: Names | None = None,
) -> Report:
    """Score a model on its test images and write the page, as ``tools/report.py`` does.

    Args:
        checkpoint: A ``model.pth``, or the work directory that holds it.
        data: A folder or a CSV, in place of the data that the model was trained from.
        out: The page. The default is ``report.html`` beside the checkpoint.
        preference: What the page opens with: anything that ``IPEInferencer`` takes.
        reader: A retrained sentence reader.
        names: Other names for the classes, as a mapping or a table.
    """
    path = model_file(checkpoint)
    page = Path(out).expanduser() if out else path.parent / "report.html"
    check_page(page, [path, data, preference, reader, names])
    model, pipeline, stored = saved = load_model(path)
    steerer = saved.steerer(reader, names)
    # A bad reader or preference stops the run here, before the long pass over the images.
    scenario_vectors(steerer, SCENARIOS)
    policy = None if isinstance(steerer.read(preference), str) else steerer.steer(preference)
    split, notes = read_test_split(stored, data, path)
    features = encode_split(model, pipeline, split, stored)
    policy = policy or steerer.steer(preference, features)
    title, labels = model_title(path), torch.tensor(split.labels)
    groups = torch.from_numpy(split.group_numbers())
    suspects, problems = suspects_beside(path, steerer.classes)
    notes = [*notes, *problems]
    findings = examine(steerer, policy, features, labels, title, notes, preference, groups)
    findings = with_training_results(findings, stored, suspects)
    findings = replace(findings, read_with=reading_files(names, reader))
    return Report(page, write_page(findings, page), notes)


def model_file(checkpoint: str | Path) -> Path:
    """A ``model.pth``, which may be given as the work directory that holds it."""
    path = Path(checkpoint).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def model_title(path: Path) -> str:
    """Name a model by its folder and file."""
    return "/".join(path.absolute().parts[-2:])


def reading_files(names: Names | None, reader: str | Path | None) -> dict[str, str]:
    """The options that another command needs to read a sentence the same way."""
    given = {"--names": names, "--reader": reader}
    return {option: str(file) for option, file in given.items() if isinstance(file, str | Path)}


def suspects_beside(path: Path, classes: Sequence[str]) -> tuple[list[Suspect], list[str]]:
    """A model's suspect labels or, if their file cannot be read, a note on that."""
    file = path.with_name(SUSPECTS_FILE)
    try:
        return read_suspects(file, classes) if file.exists() else [], []
    except UserError as error:
        return [], [f"The suspect labels are not shown: {error}"]


def with_training_results(
    findings: Findings, stored: Checkpoint, suspects: Sequence[Suspect]
) -> Findings:
    """Add what cross-validation found about the training images."""
    labels = [SuspectLabel(short_name(s.path), s.label, s.likelier) for s in suspects]
    return replace(findings, suspects=labels, cross_validated=stored["cross_validated"])


def check_page(page: Path, inputs: Sequence[object]) -> None:
    """Refuse a report that could not be written, or would replace a file of the user's."""
    if page.suffix.lower() not in (".html", ".htm") or page.is_dir():
        raise UserError(f"--out {page} is not an HTML file. Give a name such as report.html.")
    for output in (page, *figure_paths(page).values()):
        check_output(output, inputs)


def examine(
    steerer: Steerer,
    policy: Policy,
    inputs: Tensor,
    labels: Tensor,
    title: str,
    notes: Sequence[str],
    request: Request | None,
    groups: Tensor | None = None,
) -> Findings:
    """Label test images, given as features or scores, under a policy and at every slider stop.

    Args:
        groups: Numbers from 0, equal for the images of one patient, object or scene. ``(N,)``.
    """
    groups = torch.arange(len(labels)) if groups is None else groups
    scoring = steerer.scoring
    images = Labelled(scoring.head, inputs, labels, groups, scoring.unfamiliar(inputs))
    findings = find_outcomes(steerer, policy, images, title, notes)
    return replace(findings, request=_as_typed(request, policy))


def read_test_split(
    stored: Checkpoint, data: str | Path | None, path: Path
) -> tuple[Split, list[str]]:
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
    if isinstance(source, FileSource):
        # A source downloads only into its default folder, which it knows by the relative path.
        source.root = source.root and Path(source.root).absolute()
        source.corrections = [path.with_name(CORRECTIONS_FILE)]
    split, notes = source.load_test(stored["classes"], seen_images(stored))
    if not len(split):
        raise UserError("the data has no test image to score. Pass other images as --data.")
    if not config:
        notes = [*notes, "The model has no record of its training images, so none was left out."]
    return split, notes


def encode_split(
    model: IPEClassifier, pipeline: Compose, split: Split, stored: Checkpoint
) -> Tensor:
    """Run the backbone as the training's own test did, so that the figures agree with it."""
    config = stored["config"]
    testing = config.get("test_cfg") or {}
    if testing.get("fp16"):
        model.predict_precision = "bf16"
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    dataset = LongTailDataset(split, model.classes, [])
    dataset.pipeline = pipeline
    loader = StreamingLoader(dataset, range(len(split)), _BATCH_SIZE, False, workers=0, pin=False)
    folder = None if config.get("feature_cache") is False else user_cache()
    batches = extract(
        model, loader, bool(testing.get("flip")), FeatureStore(config["model"], folder)
    )
    return torch.cat([batch["inputs"] for batch in batches])


def _as_typed(request: Request | None, policy: Policy) -> str | None:
    """What gives the preference after ``--preference``."""
    if isinstance(request, str | Path):
        return os.fspath(request)
    if not policy.reading:
        return None
    preference = policy.preference
    if preference.text is not None:
        return preference.text
    if preference.rules or preference.class_weights:
        return "rules.yaml"
    numbers = request if isinstance(request, list | tuple) and request else preference.vector
    return ",".join(str(float(number)) for number in numbers)
