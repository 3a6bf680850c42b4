import tarfile
from pathlib import Path

import numpy as np
import pytest

from mmpretrain_ipe.datasets.sources import SplitListSource
from mmpretrain_ipe.errors import UserError

TRAIN = "data/z/zoo/1.jpg 0\r\ndata/b/bank/in door/2.jpg 1\n\ndata/z/zoo/0.jpg 0\n"
TEST = "val/9.jpg 1\nval/8.jpg 0\n"


def source(root, train=TRAIN, test=TEST, val=None, classes=None):
    for name, text in (("train.txt", train), ("test.txt", test)):
        (root / name).write_text(text, encoding="utf-8")
        for line in filter(None, text.splitlines()):
            path = root / line.rsplit(" ", 1)[0]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return SplitListSource(root, "train.txt", val, "test.txt", classes)


def test_labels_keep_their_numbers_and_take_their_folders_names(tmp_path, load):
    splits = load(source(tmp_path))
    assert splits.classes == ("zoo", "bank/in door")
    assert [Path(path).name for path in splits.train.images] == ["0.jpg", "1.jpg", "2.jpg"]
    assert splits.test.images == [str(tmp_path / "val/8.jpg"), str(tmp_path / "val/9.jpg")]
    assert (len(splits.val), len(splits.seen)) == (0, 0)


def test_other_sources_of_names(tmp_path, load):
    (tmp_path / "names.txt").write_text("crane\ncrane\n")
    assert load(source(tmp_path, classes="names.txt")).classes == ("crane (0)", "crane (1)")
    assert load(source(tmp_path, classes=["y", "x"])).classes == ("y", "x")
    assert load(source(tmp_path, train="all/a.jpg 0\nall/b.jpg 1")).classes == ("0", "1")


def test_testing_needs_the_test_list_only_and_a_model_that_fits(tmp_path):
    lists = source(tmp_path)
    (tmp_path / "train.txt").unlink()
    assert len(lists.load_test(("a", "b"), np.zeros(0))[0]) == 2
    with pytest.raises(UserError, match="label 1, but there are only 1"):
        lists.load_test(("a",), np.zeros(0))
    with pytest.raises(UserError, match="not the model's"):
        source(tmp_path, classes=["y", "x"]).load_test(("x", "y"), np.zeros(0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"val": "val.txt"}, "val.txt is missing"),
        ({"val": "test.txt"}, "val and test lists share 2"),
        ({"train": "a.jpg 0\nb.jpg cat"}, "line 2"),
        ({"train": "a.jpg 1\nb.jpg 2"}, "no image of class 0"),
        ({"test": ""}, "empty"),
        ({"test": "val/9.jpg 2"}, "label 2"),
    ],
)
def test_lists_that_cannot_work_name_the_cause(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        source(tmp_path, **change).load()


def test_missing_images_are_found_before_training(tmp_path):
    lists = source(tmp_path)
    (tmp_path / "val/9.jpg").unlink()
    with pytest.raises(UserError, match=r"9\.jpg, listed in"):
        lists.load()
    with pytest.raises(UserError, match="is not a folder"):
        SplitListSource(tmp_path / "typo", "train.txt", None, "test.txt").load()


def test_the_published_lists(shared_data, tmp_path, monkeypatch):
    with tarfile.open(shared_data / "split_lists.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setattr(Path, "is_file", lambda _: True)
    names = (f"Places_LT_{part}.txt" for part in ("train", "val", "test"))
    places = SplitListSource(tmp_path, *names).load()
    assert [len(places.train), len(places.val), len(places.test)] == [62_500, 7_300, 36_500]
    assert (len(places.classes), places.classes[0]) == (365, "airfield")
    imagenet = SplitListSource(tmp_path, "ImageNet_LT_val.txt", None, "ImageNet_LT_test.txt").load()
    assert (len(set(imagenet.classes)), imagenet.classes[0]) == (1000, "tench")
