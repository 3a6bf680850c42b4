"""What a run on a user's images reports, and whether that holds on new ones."""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from mmpretrain.registry import MODELS
from PIL import Image

import mmpretrain_ipe
from mmpretrain_ipe import IPEInferencer
from mmpretrain_ipe.datasets.sources import FileSource
from mmpretrain_ipe.serving.app import create_app
from mmpretrain_ipe.serving.server import running
from mmpretrain_ipe.serving.service import Service

COLOURS = {"leek": (110, 140, 110), "=pear": (140, 130, 100), "plum": (120, 110, 140)}
FLIPPED = (0, 61, 122)
CONFIG = """
_base_ = {base!r}
model = dict(backbone=dict(_delete_=True, type="PlainPixels"))
_dataset = dict(pipeline=[dict(type="LoadImage", size=8)])
train_dataloader = dict(num_workers=0, sampler=dict(at_least=1280), dataset=_dataset)
val_dataloader = dict(num_workers=0, dataset=_dataset)
test_dataloader = dict(num_workers=0, dataset=_dataset)
train_cfg = dict(max_epochs=1)
"""


@MODELS.register_module(force=True)
class PlainPixels(torch.nn.Module):
    def forward(self, images):
        return images.flatten(1)


@pytest.fixture(scope="module")
def config(root, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "pixels.py"
    path.write_text(CONFIG.format(base=str(root / "configs/ipe/own_data.py")))
    return path


def write_table(folder, header, rows):
    """Each row is an image's pixels, and then its further cells."""
    folder.mkdir(exist_ok=True)
    for number, (pixels, *_) in enumerate(rows):
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    lines = [",".join([f"{n}.png", *map(str, cells)]) for n, (_, *cells) in enumerate(rows)]
    (folder / "labels.csv").write_text("\n".join([f"path,{header}", *lines]))
    return folder / "labels.csv"


def fruit(random, name):
    return COLOURS[name] + random.normal(0, 12, (8, 8, 3))


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    """Easy classes, of which three training images have the next class's label."""
    folder, random, names = tmp_path_factory.mktemp("run"), np.random.default_rng(0), [*COLOURS]
    rows = [
        (fruit(random, names[i % 3]), names[(i + (i in FLIPPED)) % 3], i // 2, split)
        for i, split in enumerate(["train"] * 180 + ["test"] * 60)
    ]
    table = write_table(folder / "data", "label,patient,split", rows)
    result = mmpretrain_ipe.train(config, table, folder / "work")
    log = next((folder / "work").glob("*/*.log")).read_text(encoding="utf-8")
    return SimpleNamespace(table=table, work_dir=folder / "work", log=log, **vars(result))


def test_all_images_train_and_calibrate(run):
    stored = torch.load(run.checkpoint)
    assert sum(stored["class_counts"]) == len(stored["held_out_labels"]) == 180
    assert len(stored["held_out_groups"].unique()) == run.metrics["cv/groups"] == 90
    assert run.metrics["cv/top1"] == pytest.approx(100 * 177 / 180)
    lines = IPEInferencer(run.checkpoint).steer([dict(kind="recall", classes=["leek"], value=0.9)])
    assert "promised with 90% confidence" in lines.reading[1]


def test_every_figure_has_an_interval_that_counts_a_group_once(run, read_metrics):
    metrics = read_metrics(run.work_dir)
    assert metrics == run.metrics and (metrics["lt/images"], metrics["lt/groups"]) == (60, 30)
    for key in ("top1", "balanced", "worst_class", "ece", "medium"):
        for name in (f"lt/{key}", f"cv/{key}"):
            assert metrics[f"{name}_low"] <= metrics[name] <= metrics[f"{name}_high"]
    # No mistake in 30 trials: the exact bound is the rate p with p ** 30 = 0.025.
    assert metrics["lt/top1_low"] == pytest.approx(100 * 0.025 ** (1 / 30))
    assert metrics["class/leek/recall_low"] == pytest.approx(100 * 0.025 ** (1 / 20))
    assert (metrics["class/leek/images"], metrics["class/leek/precision"]) == (20, 100)


def test_a_later_test_gives_the_same_figures(run, config, cli, read_metrics, tmp_path):
    assert (
        cli("test", config, run.checkpoint, "--data", run.table, "--work-dir", tmp_path).code == 0
    )
    assert read_metrics(tmp_path) == pytest.approx(run.metrics)


def test_the_run_closes_with_a_summary_and_no_scenarios(run):
    closing = run.log.partition("Finished.")[2]
    assert "balanced accuracy 100% (88 to 100)" in closing and "60 test images" in closing
    assert "suspects.csv (3 images)" in closing and f"serve {run.checkpoint}" in closing
    assert "95% from" in run.log and "B50" not in run.log and "steered/mean" in run.metrics


def test_flipped_labels_are_the_suspects(run):
    rows = list(csv.DictReader((run.work_dir / "suspects.csv").read_text().splitlines()))
    found = {int(Path(row["path"]).stem): (row["label"], row["likelier"]) for row in rows}
    assert found == {0: ("'=pear", "leek"), 61: ("plum", "'=pear"), 122: ("leek", "plum")}
    chances = [float(row["label_probability"]) for row in rows]
    assert chances == sorted(chances) and chances[-1] < 0.1


@pytest.fixture(scope="module")
def new_images():
    """Twenty leeks, and then a chessboard."""
    random = np.random.default_rng(1)
    board = np.indices((8, 8, 1)).sum(0).repeat(3, 2) % 2 * 255
    return np.stack([*(fruit(random, "leek") for _ in range(20)), board]).astype(np.uint8)


def test_a_stranger_is_flagged_in_results_tables_and_onnx(run, new_images, cli, tmp_path):
    wanted = [False] * 20 + [True]
    results = IPEInferencer(run.checkpoint)(new_images[..., ::-1], review_below=0)
    assert [r["unfamiliar"] for r in results] == [r["needs_review"] for r in results] == wanted

    write_table(tmp_path / "new", "label", [(pixels, "") for pixels in new_images])
    result = cli("predict", run.checkpoint, tmp_path / "new", "--out", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [Path(r["path"]).name for r in rows if r["unfamiliar"] == "yes"] == ["20.png"]
    assert "1 unfamiliar" in result.err
    (tmp_path / "fixed.csv").write_text(
        (tmp_path / "out.csv").read_text().replace("leek", "plum", 9)
    )
    assert {"leek", "plum"} <= set(FileSource(tmp_path / "fixed.csv").load().classes)

    mmpretrain_ipe.export_onnx(run.checkpoint, tmp_path / "model.onnx", review_below=0)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    flags = session.run(["unfamiliar", "needs_review"], {"images": new_images})
    assert [each.tolist() for each in flags] == [wanted, wanted]


@pytest.mark.parametrize(("budget", "reviewed"), [(0.2, True), (0.0, False)])
def test_a_review_budget_covers_strangers_if_it_has_room(run, new_images, budget, reviewed):
    inferencer = IPEInferencer(run.checkpoint)
    (result,) = inferencer(new_images[-1], [dict(kind="review", value=budget)])
    assert result["unfamiliar"] and result["needs_review"] == reviewed
    assert ("no room for unfamiliar" in str(inferencer.steering.reading)) != reviewed


@pytest.mark.parametrize("header", ["label,sequence", "label,note"])
def test_coin_flips_on_bursts_look_like_coin_flips(config, tmp_path, header):
    random, rows = np.random.default_rng(0), []
    for scene in range(60):
        pixels, label = random.integers(40, 216, (8, 8, 3)), random.choice(["heads", "tails"])
        rows += [(pixels + random.normal(0, 3, pixels.shape), label, scene) for _ in range(4)]
    table = write_table(tmp_path / "data", header, rows)
    metrics = mmpretrain_ipe.train(config, table, tmp_path / "work").metrics
    assert metrics["cv/groups"] + metrics["lt/groups"] == 60
    assert metrics["cv/balanced_low"] < 50 < metrics["cv/balanced_high"] < 85
    assert metrics["lt/balanced_low"] < 50 < metrics["lt/balanced_high"]
    assert metrics["cv/ece"] < 15


@pytest.mark.parametrize(
    "options",
    [
        {"data_source.val_share": 0.2},
        {"train_cfg.val_interval": 1},
        {"model.head.prior_bias": False},
    ],
)
def test_a_run_that_needs_held_out_images_gets_whole_groups(run, config, tmp_path, options):
    stored = torch.load(
        mmpretrain_ipe.train(config, run.table, tmp_path, False, options).checkpoint
    )
    held_out = len(stored["held_out_labels"])
    assert 10 < held_out == 180 - sum(stored["class_counts"])
    assert len(stored["held_out_groups"].unique()) == held_out / 2
    assert not stored["held_out_are_scores"] and stored["familiarity"]


def test_without_a_test_split_the_figures_are_cross_validated(config, tmp_path, read_metrics):
    random = np.random.default_rng(0)
    rows = [(fruit(random, name), name) for name in ["leek"] * 12 + ["=pear"] * 12 + ["plum"]]
    table = write_table(tmp_path / "data", "label", rows)
    for _ in range(2):
        mmpretrain_ipe.train(config, table, tmp_path / "work", False, {"data_source.test_share": 0})
    metrics = read_metrics(tmp_path / "work")
    assert metrics["cv/images"] == 24 and "lt/top1" not in metrics
    assert len(list((tmp_path / "work").glob("before_*/suspects.csv"))) == 1
    log = max((tmp_path / "work").glob("*/*.log")).read_text(encoding="utf-8")
    assert "Not scored, for lack of images from other groups: plum" in log


def test_the_report_and_the_page_show_suspects_and_strangers(run, config, cli, visit, tmp_path):
    work, random = shutil.copytree(run.work_dir, tmp_path / "work"), np.random.default_rng(1)
    stripes = np.indices((8, 8, 3))[0] % 2 * 255
    rows = [(stripes, "leek"), *((fruit(random, name), name) for name in [*COLOURS] * 2)]
    table = write_table(tmp_path / "new", "label", rows)
    assert cli("report", work, "--data", table).code == 0
    text = (work / "report.html").read_text(encoding="utf-8")
    assert "1 is unfamiliar" in text and "Cross-validation on 180 training images" in text
    assert all(f">data/{number}.png<" in text for number in FLIPPED)
    assert str(run.table.parent) not in text

    with closing(Service(work, table)) as service, running(create_app(service)) as url:
        page = visit(url)
        page.get_by_role("button", name="Unfamiliar").click()
        page.get_by_text("unlike all training images. There is 1.").wait_for()
        assert page.locator("#gallery .file").all_text_contents() == ["new/0.png"]
        page.get_by_role("button", name="Suspect labels").click()
        page.get_by_text("There are 3.").wait_for()
        for card in page.locator("#gallery li").all():
            card.locator(".action").click()
        page.get_by_text("3 corrected labels").wait_for()
    mmpretrain_ipe.train(config, run.table, work)
    assert len((work / "suspects.csv").read_text().splitlines()) == 1


def test_the_benchmark_checks_the_figures_on_a_sets_test_split(run, config, cli, tmp_path):
    result = cli("benchmark", config, "--sets", run.table, "--out", tmp_path / "figures.json")
    found = json.loads((tmp_path / "figures.json").read_text())[str(run.table)]
    assert result.code == 0 and found["lt/ece"] == pytest.approx(run.metrics["lt/ece"], abs=1)
    assert found["training rows: from"] < 100 == found["training rows: true"]
    assert found["recall promises: made"] == found["recall promises: met"] > 0
    assert found["flipped labels in the first tenth (%)"] == 100
