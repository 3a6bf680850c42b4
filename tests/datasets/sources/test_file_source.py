import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from mmpretrain_ipe.datasets.sources import SOURCES, FileSource
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import fingerprints

SPLIT = {"train/leek": 3, "train/pear": 3, "val/leek": 1, "test/leek": 2, "test/pear": 2}


def counts(splits):
    parts = (splits.train, splits.val, splits.test)
    return [np.bincount(part.labels, minlength=len(splits.classes)).tolist() for part in parts]


def first(folder):
    return min(folder.iterdir())


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("Training", "VALID", "Testing"),
        ("seg_train", "validation", "TestSet"),
    ],
)
def test_given_splits_are_kept_and_matched_by_name(photos, load, names):
    train, val, test = names
    layout = {f"{train}/a b": 3, f"{train}/ねぎ": 2, f"{val}/ねぎ": 1, f"{test}/ねぎ": 4}
    root = photos(layout)
    for litter in (".DS_Store", f"{train}/Thumbs.db", f"{train}/a b/._000.png", "README.txt"):
        (root / litter).write_text("litter")
    splits = load(SOURCES.build(dict(type="FileSource", root=str(root))))
    assert splits.classes == ("a b", "ねぎ")
    assert counts(splits) == [[3, 2], [0, 1], [0, 4]]
    assert splits.notes == ["Not scored, for lack of test images: a b."]
    assert set(splits.seen) == set(fingerprints([*splits.train.images, *splits.val.images]))


def test_missing_splits_spare_the_rarest_classes(photos, load):
    root = photos({"a": 40, "b": 6, "c": 3, "d": 2, "e": 1, "f": 0})
    splits = load(FileSource(root))
    assert splits.classes == tuple("abcde")
    train, val, test = counts(splits)
    assert train[1] >= 4 and train[2] >= 2 and train[3:] == [2, 1]
    assert val[0] == round(0.1 * (40 - test[0])) and 0 < test[0] < 14
    assert "Left out classes without a usable image: f." in splits.notes
    assert FileSource(root).load().test.images == splits.test.images
    assert FileSource(root, seed=1).load().test.images != splits.test.images


def test_a_missing_test_split_comes_from_train_and_not_from_val(photos, load):
    splits = load(FileSource(photos({"train/a": 20, "train/b": 20, "val/a": 2, "test": 5})))
    train, val, test = np.array(counts(splits))
    assert (train + test).tolist() == [20, 20] and val.tolist() == [2, 0] and test.any()
    assert any("no split of classes: test" in note for note in splits.notes)


def test_a_share_of_zero_holds_nothing_out(photos, load):
    source = FileSource(photos({"a": 9, "b": 9}), val_share=0, test_share=0)
    assert counts(load(source)) == [[9, 9], [0, 0], [0, 0]]


def test_train_and_test_can_be_classes(photos, load):
    splits = load(FileSource(photos({"bus/red": 2, "test": 2, "train": 2})))
    assert splits.classes == ("bus", "test", "train")


def test_macos_spelling_of_accents_is_the_same_class(photos, load):
    root = photos({"train/caf\u00e9": 1, "train/tea": 1, "test/cafe\u0301": 1})
    assert counts(load(FileSource(root)))[2] == [1, 0]


def test_a_link_to_the_root_adds_nothing(photos, load):
    root = photos({"a": 2, "b": 2})
    (root / "a/up").symlink_to(root)
    assert counts(load(FileSource(root)))[0] == [2, 2]


def test_later_tests_score_only_unseen_photos(photos):
    source = FileSource(photos({"a": 20, "b": 10}))
    splits = source.load()
    root = photos({"b/new": 3})
    shutil.move(splits.train.images[0], root / "a/renamed.png")
    test, _ = source.load_test(("b", "other", "a"), splits.seen)
    assert set(test.images) == {*splits.test.images, *map(str, (root / "b/new").iterdir())}
    a, b = counts(splits)[2]
    assert test.labels.tolist() == [0] * (b + 3) + [2] * a


def test_testing_needs_no_training_images(photos):
    root = photos(SPLIT)
    splits = FileSource(root).load()
    shutil.rmtree(root / "train")
    for folder in (root, root / "test"):
        test, _ = FileSource(folder).load_test(splits.classes, splits.seen)
        assert test.images == splits.test.images
    with pytest.raises(UserError, match=r"test/pear is not a training class\. Closest: Pears"):
        FileSource(root).load_test(("Pears", "leek"), splits.seen)


def test_unreadable_files_are_listed_and_left_out(photos, load):
    root = photos(SPLIT)
    cut, empty = first(root / "train/leek"), first(root / "test/pear")
    cut.write_bytes(cut.read_bytes()[:45])
    empty.write_bytes(b"")
    splits = load(FileSource(root))
    assert counts(splits) == [[2, 3], [1, 0], [2, 1]]
    assert all(str(path) in "\n".join(splits.notes) for path in (cut, empty))


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        ("train/leek", "test/leek"),
        ("train/leek", "test/pear"),
        ("val/leek", "test/leek"),
        ("train/leek", "val/leek"),
        ("train/leek", "train/leek"),
        ("test/leek", "test/leek"),
    ],
)
def test_a_copy_is_left_out_of_the_later_split(photos, load, original, copy):
    root = photos(SPLIT)
    shutil.copy(first(root / original), root / copy / "copy.png")
    splits = load(FileSource(root))
    assert counts(splits) == [[3, 3], [1, 0], [2, 2]]
    assert str(root / copy / "copy.png") in "\n".join(splits.notes)


def test_copies_do_not_leak_into_carved_splits(photos, load):
    root = photos({"a": 20, "b": 20})
    before = counts(load(FileSource(root)))
    for path in list(root.glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    assert counts(load(FileSource(root))) == before


def test_an_image_under_two_labels_is_left_out_of_both(photos, load):
    root = photos(SPLIT)
    shutil.copy(first(root / "train/leek"), root / "train/pear/copy.png")
    splits = load(FileSource(root))
    assert counts(splits)[0] == [2, 3]
    assert "copy.png (pear)" in "\n".join(splits.notes)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({**SPLIT, "test/Leeks": 1}, "test/Leeks is not a training class. Closest: leek. Rename"),
        ({**SPLIT, "val/zzz": 1}, "val/zzz is not a training class. .* train on it or remove it"),
        ({**SPLIT, "train/fig": 0, "test/fig": 1}, "of fig, but no usable training image"),
        ({"test/a": 1, "test/b": 1}, "no usable training images"),
        ({"Leek": 3, "leek": 3, "pear": 3}, "Leek/ and leek/, which differ only"),
        ({"red fox": 3, "red_fox": 3}, "Merge the folders"),
        ({"a": 3}, "one training class only"),
        ({"unzipped/a": 3, "unzipped/b": 3}, "unzipped, pass that folder"),
        ({".": 3}, "no class folders"),
        ({"a": 0}, "no class folders"),
        ({"train": 3, "test": 3}, "test, train in .* hold no class folders"),
        ({"a": 3, "b": 3, "test/a": 1}, "test/ beside a, b"),
        ({**SPLIT, "valid/leek": 1}, "could each be the val split"),
    ],
)
def test_a_layout_that_cannot_work_names_the_cause(photos, layout, message):
    with pytest.raises(UserError, match=message):
        FileSource(photos(layout)).load()


def test_a_path_that_is_no_data_set(tmp_path):
    (tmp_path / "labels.csv").touch()
    (tmp_path / "photos.zip").touch()
    for root, message in (
        (None, "--data"),
        (tmp_path / "typo", "does not exist"),
        (tmp_path / "photos.zip", "Unpack"),
        (tmp_path, "labels.csv holds the labels"),
    ):
        with pytest.raises(UserError, match=message):
            FileSource(root).load()


@pytest.mark.parametrize(
    "setting", [{"imbalance": 0.01}, {"imbalance": "ten"}, {"seed": -1}, {"val_share": 10}]
)
def test_settings_out_of_range(setting):
    with pytest.raises(UserError, match=f"data_source.{next(iter(setting))}"):
        FileSource("photos", **setting)


def test_balanced_folders_are_cut_to_a_long_tail(photos, load):
    root = photos({"train/a": 16, "train/b": 17, "train/c": 16, "test/a": 1})
    assert counts(load(FileSource(root, 16, held_out=5)))[:2] == [[16, 4, 1], [0, 5, 5]]
    assert counts(load(FileSource(root, 1000)))[0] == [16, 1, 1]
    photos({"val/b": 2})
    assert counts(load(FileSource(root, 16)))[:2] == [[16, 4, 1], [0, 2, 0]]


def test_images_that_the_cut_drops_do_not_become_test_images(photos, load):
    root = photos({"a": 20, "b": 20})
    splits, whole = load(FileSource(root, imbalance=4, held_out=2)), load(FileSource(root))
    most, least = counts(splits)[0]
    assert least == most // 4 and splits.test.images == whole.test.images


def test_a_long_tailed_folder_is_used_whole(photos, load):
    splits = load(FileSource(photos({**SPLIT, "train/leek": 12}), imbalance=100))
    assert counts(splits)[0] == [12, 3]
    assert "already long-tailed (4 to 1)" in splits.notes[0]


def test_the_grocery_photos(shared_data, tmp_path):
    with tarfile.open(shared_data / "grocery.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    root = Path(tmp_path, "grocery")
    with pytest.raises(UserError, match=r"test/Mushroom .* Closest: Brown-Cap-Mushroom"):
        FileSource(root).load()
    (root / "test/Mushroom").rename(root / "test/Brown-Cap-Mushroom")
    splits = FileSource(root).load()
    assert (len(splits.train) + len(splits.val), len(splits.test)) == (2640, 2485)
    assert len(set(splits.val.labels)) == 43


def test_one_image_is_not_read_as_a_table(tmp_path):
    (tmp_path / "leek.JPG").write_bytes(b"\xff\xd8")
    with pytest.raises(UserError, match="is one image"):
        FileSource(tmp_path / "leek.JPG").load()


def test_a_class_may_start_with_a_dot(photos, load):
    litter = {".ipynb_checkpoints": 1, ".thumbnails": 1, ".venv/lib": 1, "9mm/.small": 1}
    root = photos({".22": 2, ".NET": 2, "9mm": 2, **litter})
    first(root / ".22").rename(root / ".22/.22 short.png")
    splits = load(FileSource(root))
    assert splits.classes == (".22", ".NET", "9mm") and counts(splits)[0] == [2, 2, 2]


def test_splits_may_spell_a_class_differently(photos, load):
    layout = {"train/Red fox": 2, "train/A": 2, "train/a": 2, "test/red_fox": 1, "test/a": 2}
    root = photos(layout)
    splits = load(FileSource(root))
    assert splits.classes == ("A", "Red fox", "a") and counts(splits)[2] == [0, 1, 2]
    test, _ = FileSource(root / "test").load_test(splits.classes, splits.seen)
    assert test.labels.tolist() == [1, 2, 2]
