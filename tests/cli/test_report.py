import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from mmpretrain_ipe.apis.report import write_report

SCORES = ("top1", "balanced", "many", "medium", "few", "worst_class")


def page_data(page):
    text = page.read_text(encoding="utf-8")
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', text)[1])


def with_source(checkpoint, source, folder):
    stored = torch.load(checkpoint, weights_only=True)
    stored["config"]["data_source"] = source
    torch.save(stored, folder / "model.pth")
    return folder / "model.pth"


@pytest.fixture(scope="module")
def report(digits, tmp_path_factory):
    return write_report(digits.checkpoint, out=tmp_path_factory.mktemp("report") / "digits.html")


def test_the_page_stands_alone_with_its_figures_beside_it(report):
    assert len(report.figures) == 7
    assert set(report.page.parent.glob("[!.]*")) == {report.page, *report.figures}
    for path in report.figures:
        with Image.open(path) as image:
            assert image.format == "PNG" and image.width == 1500
    links = re.findall(r'(?:src|href)="([^"]{0,5})', report.page.read_text(encoding="utf-8"))
    assert links == ["data:"] * 8


def test_the_balanced_stop_has_the_figures_of_the_training_run(report, digits):
    stops = {stop["option"]: stop["scores"] for stop in page_data(report.page)["stops"]}
    assert stops["--preference 1,1,1"] == pytest.approx(
        {name: digits.metrics[f"lt/{name}"] for name in SCORES}
    )


@pytest.mark.parametrize("index", [2, -1])
def test_a_copied_value_gives_the_same_figures_in_the_test_command(
    index, report, digits, digits_config, cli, read_metrics, tmp_path
):
    stop = page_data(report.page)["stops"][index]
    option = stop["option"].split()
    assert cli("test", digits_config, digits.checkpoint, "--work-dir", tmp_path, *option).code == 0
    metrics = read_metrics(tmp_path)
    assert stop["scores"] == pytest.approx({name: metrics[f"lt/{name}"] for name in SCORES})
    assert stop["scores"]["few"] != pytest.approx(digits.metrics["lt/few"])


def test_own_photos_are_scored_on_unseen_images_only(
    cli, refused, make_photos, digits_config, tiny, read_metrics, tmp_path
):
    photos = make_photos(tmp_path / "photos", {"cat": 60, "雪豹": 20})
    work = tmp_path / "work"
    assert cli("train", digits_config, "--data", photos, "--work-dir", work, *tiny.flags).code == 0
    weights = tmp_path / "my weights.csv"
    weights.write_text("class,weight\ncat,1\n雪豹,1e30\n", encoding="utf-8")

    result = cli("report", work, "--preference", weights)
    assert result.code == 0 and str(work / "report.html") in result.out
    data = page_data(work / "report.html")
    held_out = [read_metrics(work)[f"class/{name}/images"] for name in ("cat", "雪豹")]
    assert f"{80 - sum(held_out)} image(s) that training has used" in result.out
    assert data["classes"] == ["cat", "雪豹"]
    assert data["test"] == held_out
    assert data["given"]["option"] == "--preference 'my weights.csv'"

    moved = shutil.move(photos, tmp_path / "moved")
    assert "--data" in refused("report", work)
    for path in Path(moved).glob("*/*.png"):
        path.unlink()
    make_photos(Path(moved), {"cat": 4}, seed=1)
    assert cli("report", work, "--data", moved, "--preference", "auto").code == 0
    assert page_data(work / "report.html")["test"] == [4, 0]


def test_nothing_is_downloaded(digits, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "mmpretrain_ipe.datasets.sources.cifar.urlopen", lambda *_, **__: pytest.fail("downloaded")
    )
    for source in ({"root": "data/cifar100"}, {}):
        checkpoint = with_source(digits.checkpoint, {"type": "CIFAR100Source", **source}, tmp_path)
        assert "--data" in refused("report", checkpoint)
    assert list(tmp_path.iterdir()) == [checkpoint]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"type": "collections.Counter"}, "not a registered data source"),
        ({"type": "DigitsSource", "colour": 1}, "colour"),
        (None, "--data"),
    ],
)
def test_only_a_registered_source_is_built(source, cause, digits, refused, tmp_path):
    assert cause in refused("report", with_source(digits.checkpoint, source, tmp_path))


def test_a_model_without_a_source_scores_the_given_images(digits, cli, make_photos, tmp_path):
    photos = make_photos(tmp_path / "photos", {"3": 2})
    result = cli("report", with_source(digits.checkpoint, None, tmp_path), "--data", photos)
    assert result.code == 0 and "no record of its training images" in result.out
    assert page_data(tmp_path / "report.html")["test"] == [0, 0, 0, 2, 0, 0, 0, 0, 0, 0]


def test_mistakes_get_one_line_and_write_nothing(digits, refused, tmp_path):
    out = tmp_path / "report.html"
    assert "no checkpoint" in refused("report", tmp_path)
    assert "HTML" in refused("report", digits.checkpoint, "--out", tmp_path / "model.pth")
    assert "three" in refused("report", digits.checkpoint, "--out", out, "--preference", "1,2")
    assert "not exist" in refused(
        "report", digits.checkpoint, "--out", out, "--data", tmp_path / "x"
    )
    assert not list(tmp_path.iterdir())
