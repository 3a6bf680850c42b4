import shutil
from pathlib import Path

import numpy as np
import pytest

from mmpretrain_ipe.datasets.sources import DigitsSource, FileSource
from mmpretrain_ipe.datasets.sources.corrections import Corrections
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import DEFAULT
from mmpretrain_ipe.serving.gallery import Gallery, Picture


@pytest.fixture
def photos(make_photos, tmp_path):
    make_photos(tmp_path / "photos/test", {"cat": 2}, seed=1)
    return make_photos(tmp_path / "photos/train", {"cat": 8, "=dog": 8}).parent


def labels_with(source, *files):
    source.corrections = files
    splits = source.load()
    return {
        "/".join(Path(path).parts[-3:]): splits.classes[label]
        for split in (splits.train, splits.val, splits.test)
        for path, label in zip(split.images, split.labels, strict=True)
    }


def test_a_correction_follows_its_image_and_spares_namesakes(photos, tmp_path):
    file, chosen = tmp_path / "corrections.csv", ["train/cat/1.png", "test/cat/0.png"]
    gallery = Gallery([Picture(str(photos / name), "cat") for name in chosen], DEFAULT, file)
    for number in range(2):
        gallery.correct(number, "=dog")
    assert ",'=dog,cat,sha256:" in file.read_text(encoding="utf-8-sig")
    source = FileSource(shutil.move(photos, tmp_path / "moved"))
    assert labels_with(source) | dict.fromkeys(chosen, "=dog") == labels_with(source, file)
    test, notes = source.load_test(["=dog", "cat"], np.zeros(0, np.uint64))
    assert test.labels.tolist() == [0, 1] and "Corrected 2 label(s)" in notes[0]


def test_an_image_that_is_no_file_can_be_corrected(tmp_path):
    source = DigitsSource()
    source.corrections = [tmp_path / "corrections.csv"]
    Gallery([Picture(source.load().test.images[0], "0")], DEFAULT, *source.corrections).correct(
        0, "6"
    )
    assert np.bincount(source.load().test.labels)[[0, 6]].tolist() == [49, 51]


def test_rows_written_by_hand_apply_and_are_never_rewritten(photos, tmp_path):
    file = tmp_path / "corrections.csv"
    file.write_text("Label;Path;Who\r\nCAT;photos/train/=dog/3.png;Ward 7\r\n", encoding="utf-16")
    assert labels_with(FileSource(photos), file)["train/=dog/3.png"] == "cat"
    with pytest.raises(UserError, match="of your own"):
        Gallery([Picture(str(photos / "test/cat/0.png"), "cat")], DEFAULT, file).correct(0, "=dog")
    assert len(Corrections.read(file).rows) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nphotos/train/cat/1.png,dig", "Closest: =dog"),
        ("path,label\nphotos/train/cat/99.png,cat", "line 2: cannot read"),
        ("path,label\nphotos/train/cat/1.png,", "label is missing"),
        ("path,label,fingerprint\n1.png,cat,1.2E+15", "no fingerprint"),
        ("photos/train/cat/1.png,cat", "header"),
    ],
)
def test_a_bad_row_stops_the_run(text, cause, photos, tmp_path):
    (tmp_path / "corrections.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        labels_with(FileSource(photos), tmp_path / "corrections.csv")
