import csv
import io

import numpy as np
import pytest
import torch
from PIL import Image

from mmpretrain_ipe.cli import predict as command
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.fileio.rows import as_text
from mmpretrain_ipe.models.classifier import IPEClassifier
from tests.apis.checkpoints import CLASSES, noise, write_model


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    """A working directory with model.pth and six photos, and a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "user_cache", lambda: tmp_path / "cache")
    write_model(tmp_path / "model.pth")
    (tmp_path / "photos/more").mkdir(parents=True)
    names = ["a.JPG", "b,c.png", "d.tiff", "e.webp", "f.bmp", "more/g.png"]
    for name, pixels in zip(names, noise(6, 20, 30), strict=True):
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    for junk in (".DS_Store", "Thumbs.db"):
        (tmp_path / "photos" / junk).write_text("junk")


@pytest.fixture
def encoded(monkeypatch):
    """Call ``encoded.before`` at each pass of the backbone over real images, and count them."""
    encode = IPEClassifier.encode

    class Watch(list):
        before = staticmethod(lambda: None)

    def watched(model, pixels, flip=False):
        if pixels.any():
            sizes.before()
            sizes.append(len(pixels))
        return encode(model, pixels, flip)

    sizes = Watch()
    monkeypatch.setattr(IPEClassifier, "encode", watched)
    return sizes


def rows(path, encoding="utf-8"):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding=encoding))))


def test_writes_a_row_for_each_image(cli, tmp_path):
    (tmp_path / "photos/cut.jpg").write_bytes((tmp_path / "photos/a.JPG").read_bytes()[:-90])
    result = cli("predict", "model.pth", "photos", "--top-k", 2, "--out", "new/labels.csv")
    table = rows(tmp_path / "new/labels.csv")
    assert result.code == 0 and "7 row(s)" in result.err and "1 unreadable" in result.err
    assert ",".join(table[0]).startswith("path,label,score,needs_review,error,probability,")
    bad = table.pop(2)
    assert "truncated" in bad["error"].lower() and (bad["label"], bad["needs_review"]) == (
        "",
        "yes",
    )
    assert [table[1]["path"], table[5]["path"]] == ["photos/b,c.png", "photos/more/g.png"]
    for row in table:
        assert len({row["label"], row["label_2"]} & set(CLASSES)) == 2
        assert 1 > float(row["score"]) >= float(row["score_2"]) > 0


@pytest.mark.parametrize("limit, flag", [(0, "no"), (1, "yes")])
def test_without_out_only_rows_are_printed(cli, limit, flag):
    result = cli("predict", "model.pth", "photos", "--review-below", limit, "--preference", "1,1,4")
    assert [row["needs_review"] for row in csv.DictReader(io.StringIO(result.out))] == [flag] * 6
    assert "favour the rare classes" in result.err


def test_embeddings_are_the_features_of_the_readable_images(cli, refused, encoded, tmp_path):
    (tmp_path / "photos/b.png").write_text("no image")
    assert cli("predict", "model.pth", "photos", "--no-cache", "--embeddings", "x.npz").code == 0
    saved = np.load("x.npz")
    assert encoded == [6] and len(saved["paths"]) == 6
    model, pipeline, _ = load_model("model.pth")
    pixels = np.stack([pipeline({"img_path": path})["img"] for path in saved["paths"].tolist()])
    expected = model.encode(torch.from_numpy(pixels).permute(0, 3, 1, 2))
    np.testing.assert_allclose(saved["features"], expected, atol=1e-5)
    assert "not a .npz" in refused("predict", "model.pth", "photos", "--embeddings", "x.csv")


def test_a_second_run_reuses_the_features(cli, encoded, tmp_path):
    cli("predict", "model.pth", "photos", "--no-cache")
    assert not (tmp_path / "cache").exists()
    cli("predict", "model.pth", "photos", "--out", "labels.csv")
    (tmp_path / "weights.csv").write_text("class,weight\nleek,1000\n")
    cli("predict", "model.pth", "photos", "--out", "labels.csv", "--preference", "weights.csv")
    assert encoded == [6, 6]
    assert {row["label"] for row in rows(tmp_path / "labels.csv")} == {"leek"}
    assert not (tmp_path / "labels.partial.csv").exists()


@pytest.mark.parametrize(
    "preference, reading",
    [
        ("never miss a wolf", "favour wolf"),
        ("at least 70% recall on wolf", "at least 70 are labelled wolf"),
        ("auto", "estimated from 6 unlabelled images"),
    ],
)
def test_a_preference_shows_its_reading_and_effect(cli, digits, tmp_path, preference, reading):
    stored = torch.load(digits.checkpoint)
    stored["classes"][0] = "wolf"
    torch.save(stored, tmp_path / "model.pth")
    result = cli("predict", "model.pth", "photos", "--preference", preference)
    assert result.code == 0 and reading in result.err and "Expected recall" in result.err


def test_names_stay_text_in_a_spreadsheet(cli, tmp_path):
    write_model(tmp_path / "model.pth", classes=["=1+1", "@SUM(A1)", "狼", "-1"])
    (tmp_path / "photos/f.bmp").rename(tmp_path / "+гриб.bmp")
    cli("predict", "model.pth", "+гриб.bmp", "--top-k", 9, "--out", "labels.csv")
    assert (tmp_path / "labels.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    (row,) = rows(tmp_path / "labels.csv", "utf-8-sig")
    labels = {value for column, value in row.items() if column.startswith("label")}
    assert row["path"] == "'+гриб.bmp" and labels == {"'=1+1", "'@SUM(A1)", "狼", "-1"}


@pytest.mark.parametrize("cell", ["=A1", " =A1", "-1+A1", "\tx", "\r=1", "+49", "＝A1"])
def test_formulas_are_defused(cell):
    assert as_text(cell) == f"'{cell}"


@pytest.mark.parametrize("earlier", [False, True])
def test_rows_are_written_as_they_come_and_survive(cli, encoded, tmp_path, earlier):
    out = tmp_path / "labels.csv"
    growing, seen = tmp_path / "labels.partial.csv" if earlier else out, []
    if earlier:
        with writing(out) as partial:
            partial.write_text("earlier work")

    def interrupt_the_third():
        seen.append(len(rows(growing)))
        if len(seen) == 3:
            raise KeyboardInterrupt

    encoded.before = interrupt_the_third
    result = cli("predict", "model.pth", "photos", "--out", out, "--batch-size", 2)
    assert result.code == 130 and seen == [0, 2, 4] and len(rows(growing)) == 4
    assert str(growing) in result.err and (out.read_text() == "earlier work") == earlier
    cli("predict", "model.pth", "photos", "--out", out)
    assert len(rows(out)) == 6 and sum(encoded) == 6


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["model.pth", "photos", "fotos"], "cannot open fotos"),
        (["model.pth", "empty"], "holds no images"),
        (["gone.pth", "photos"], "no checkpoint"),
        (["model.pth", "photos", "--preference", "-1,1,1"], "none negative"),
        (["model.pth", "photos", "--preference", "labels.csv"], "is an input"),
        (["model.pth", "photos", "--device", "abacus"], "device abacus"),
        (["model.pth", "photos", "--top-k", "0"], "1 or more"),
        (["model.pth", "photos", "--out", "model.pth"], "not a .csv file"),
        (["model.pth", "photos", "--out", "model.pth/labels.csv"], "cannot write"),
    ],
)
def test_a_failed_start_leaves_the_output_alone(refused, encoded, tmp_path, arguments, cause):
    (tmp_path / "empty").mkdir()
    for name in ("labels.csv", "labels.partial.csv"):
        with writing(tmp_path / name) as partial:
            partial.write_text("earlier work")
    assert cause in refused("predict", "--out", "labels.csv", *arguments)
    assert [path.read_text() for path in tmp_path.glob("*.csv")] == ["earlier work"] * 2
    assert not encoded


@pytest.mark.parametrize("preference", ["1,1,1", "auto"])
def test_fails_if_no_image_can_be_read(refused, tmp_path, preference):
    (tmp_path / "phone.heic").write_text("not decodable")
    flags = "--out", "labels.csv", "--preference", preference
    assert "none of the images" in refused("predict", "model.pth", "phone.heic", *flags)
    assert "not an image" in rows(tmp_path / "labels.csv")[0]["error"]
