"""One decoding from training to every later use of the model."""

import csv
import re
import shutil
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import mmpretrain_ipe
from mmpretrain_ipe import IPEInferencer
from mmpretrain_ipe.apis.report import write_report
from mmpretrain_ipe.datasets.transforms.loading import decoding_of
from mmpretrain_ipe.engine.data import RunData
from mmpretrain_ipe.fileio.images import load_image
from tests.apis.checkpoints import scores, write_model
from tests.fileio.kinds import KINDS, write_set

DECODED_ALIKE = ["12 bits in 16", "white on transparent"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, digits_config, tiny):
    """The same pictures, saved in several ways and trained on with one seed."""
    options = tiny.options | {"data_source.imbalance": None, "train_cfg.max_epochs": 4}
    trained = {}
    for kind in ["8 bits", *DECODED_ALIKE]:
        folder = tmp_path_factory.mktemp("secret project")
        paths = list(write_set(folder / "data", kind, count=30))
        # Drawn splits go by the files' bytes, which differ between the kinds.
        parts = cycle(["test"] * 4 + ["val"] * 3 + ["train"] * 23)
        rows = [f"{path},{Path(path).parent.name},{next(parts)}" for path in paths]
        (table := folder / "labels.csv").write_text("\n".join(["path,label,split", *rows]))
        result = mmpretrain_ipe.train(digits_config, table, folder / "run", False, options)
        trained[kind] = SimpleNamespace(data=folder / "data", paths=paths, **vars(result))
    return trained


@pytest.fixture(scope="module")
def clean_scores(runs):
    return scores(IPEInferencer(runs["8 bits"].checkpoint)(runs["8 bits"].paths))


@pytest.mark.parametrize("kind", DECODED_ALIKE)
def test_files_arrays_and_pillow_images_score_as_clean_ones(runs, clean_scores, kind):
    run = runs[kind]
    assert run.metrics["lt/top1"] == runs["8 bits"].metrics["lt/top1"] == 100
    images = [Image.open(path).copy() for path in run.paths]
    for given in (run.paths, images, [np.asarray(image) for image in images]):
        np.testing.assert_allclose(scores(IPEInferencer(run.checkpoint)(given)), clean_scores, 1e-4)


@pytest.mark.parametrize("kind", DECODED_ALIKE)
def test_the_test_command_and_the_report_use_the_models_decoding(
    runs, kind, cli, digits_config, tiny, read_metrics, tmp_path
):
    run = runs[kind]
    flags = ["--data", run.data, "--work-dir", tmp_path, *tiny.flags]
    assert cli("test", digits_config, run.checkpoint, *flags).code == 0
    assert read_metrics(tmp_path)["lt/top1"] == 100
    page = write_report(run.checkpoint, out=tmp_path / "report.html").page.read_text("utf-8")
    assert re.search(r'--preference 1,1,1",[^}]*"top1":100', page)


def test_a_resumed_run_keeps_its_scale(runs, cli, digits_config, tiny, clean_scores, tmp_path):
    run = runs["12 bits in 16"]
    command = ["train", digits_config, "--data", run.data, "--work-dir", tmp_path, "--resume"]
    options = [*tiny.flags, "data_source.imbalance=None"]
    assert cli(*command, *options).code == 0
    result = cli(*command, *options)
    assert result.code == 0 and "0 is black and 4095 is white" in result.out + result.err
    assert decoding_of(IPEInferencer(tmp_path / "model.pth").pipeline).value_range == (0, 4095)


def test_models_that_differ_only_in_scale_share_no_features(tmp_path):
    paths = list(write_set(tmp_path, "8 bits in 16", count=1))
    found = []
    for white in (255, 1023):
        steps = [dict(type="LoadImage", size=16, decoding=dict(value_range=(0, white)))]
        checkpoint = write_model(tmp_path / f"{white}.pth", pipeline=steps)
        found.append(scores(IPEInferencer(checkpoint, cache_dir=tmp_path / "cache")(paths)))
    assert np.abs(found[0] - found[1]).max() > 1e-3


def test_a_model_without_a_scale_reads_16_bits_over_their_whole_range(tmp_path):
    pictures = write_set(tmp_path, "12 bits in 16", count=1)
    inferencer = IPEInferencer(write_model(tmp_path / "model.pth"))
    expected = scores(inferencer([gray // 16 for gray in pictures.values()]))
    np.testing.assert_allclose(scores(inferencer(list(pictures))), expected, 1e-5)


@pytest.mark.parametrize(
    ("trained_on", "given", "cause"),
    [
        ("8 bits", "8 bits in 16", "this model's from 0 to 65535"),
        ("8 bits", "white on transparent", "vanishes"),
        ("12 bits in 16", "thermal", "this model's from 0 to 4095"),
    ],
)
def test_a_file_that_the_model_cannot_see_gets_no_label(
    runs, cli, tmp_path, trained_on, given, cause
):
    write_set(tmp_path, given, count=1, names="a")
    run = runs[trained_on]
    result = cli("predict", run.checkpoint, tmp_path, run.paths[0], "--no-cache")
    lost, sound = csv.DictReader(result.out.splitlines())
    assert cause in lost["error"] and not lost["label"] and sound["label"] == "a"


def test_the_report_names_no_folder_of_this_computer(runs, tmp_path):
    data = shutil.copytree(runs["8 bits"].data, tmp_path / "secret project/my photos")
    (data / "a/broken.png").write_text("text")
    shutil.copy(data / "a/0.png", data / "loose.png")
    weights = data.parent / "weights.csv"
    weights.write_text("class,weight\na,3\n")
    report = write_report(runs["8 bits"].checkpoint, data, tmp_path / "report.html", weights)
    page = report.page.read_text("utf-8")
    assert " a/broken.png: not an image" in page and "--preference weights.csv" in page
    assert "secret" not in page and tmp_path.name not in page
    assert str(data / "a/broken.png") in "".join(report.notes)


@pytest.fixture(scope="module")
def snippet(runs, root, tmp_path_factory):
    """The variables that the manual's ONNX example leaves, run on a model of 12-bit files."""
    folder, run = tmp_path_factory.mktemp("onnx"), runs["12 bits in 16"]
    mmpretrain_ipe.export_onnx(run.checkpoint, folder / "model.onnx")
    shutil.copy(run.paths[-1], folder / "photo.jpg")
    manual = "".join(page.read_text("utf-8") for page in (root / "docs").glob("*.md"))
    (code,) = [c for c in re.findall("```python\n(.*?)```", manual, re.S) if "def read_image" in c]
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(code, variables)
    return variables


def test_the_documented_onnx_example_gives_the_scores_of_predict(snippet, clean_scores):
    assert isinstance(snippet["session"], onnxruntime.InferenceSession)
    np.testing.assert_allclose(snippet["scores"], clean_scores[-1:], atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_documented_onnx_example_decodes_as_training_does(snippet, tmp_path, kind):
    paths = write_set(tmp_path, kind, count=2)
    data = RunData(dict(type="FileSource", root=tmp_path))
    data.training_set(dict(type="LongTailDataset", split="train", pipeline=[]))
    for path in paths:
        expected = np.asarray(load_image(path, decoding=data.decoding))
        np.testing.assert_equal(snippet["read_image"](path, **data.decoding.settings()), expected)
