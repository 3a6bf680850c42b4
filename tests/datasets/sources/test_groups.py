from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from mmpretrain_ipe.datasets.sources import FileSource
from mmpretrain_ipe.errors import UserError


@pytest.fixture
def table(photos):
    """Write a CSV for 120 images of two classes, from a header and each row's further cells."""
    root = photos({"images": 120})

    def write(header, cells, rows=range(120)):
        lines = [f"images/{i:03d}.png,{'ab'[i % 2]},{cells(i)}" for i in rows]
        (root / "labels.csv").write_text("\n".join([f"path,{header}", *lines]))
        return root / "labels.csv"

    return write


def numbers(split):
    return {int(Path(path).stem) for path in split.images}


def patients(splits):
    return [{i // 4 for i in numbers(part)} for part in (splits.train, splits.val, splits.test)]


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("label,group", lambda i: i // 4, {}),
        ("disease,Patient ID", lambda i: f"{'Pp'[i % 2]}{i // 4}", {}),
        ("label,sequence", lambda i: (f"00{i // 4}", f"{i // 4}.0", i // 4)[i % 3], {}),
        ("label,lesion_id,patient,site", lambda i: f"{i // 2},{i // 4},{i % 3}", {}),
        ("label,farm,site", lambda i: f"{i // 4},{i}", {"group_column": "Farm"}),
    ],
)
def test_no_group_is_in_two_splits(table, load, header, cells, options):
    splits = load(FileSource(table(header, cells), **options))
    train, val, test = patients(splits)
    assert splits.classes == ("a", "b") and val and test
    assert len(train) + len(val) + len(test) == 30
    assert splits.test.group_numbers().max() + 1 == len(test)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("label,group", lambda i: ("fruit", "vegetable")[i % 2]),
        ("label,patient", lambda i: ("NA", "", "unknown")[i % 3]),
        ("label,site,split", lambda i: f"{i % 3},{'test' if i < 20 else 'train'}"),
        ("group,note", lambda i: "fine"),
    ],
)
def test_a_column_that_holds_no_groups_is_passed_over(table, load, header, cells):
    splits = load(FileSource(table(header, cells)))
    assert splits.classes == ("a", "b") and len(splits.train) + len(splits.val) > 90
    assert len(np.unique(splits.train.groups)) == len(splits.train)


def test_the_users_own_splits_lose_the_groups_that_they_share(table, load):
    file = table("label,patient,split", lambda i: f"{i // 4},{'test' if i < 22 else 'train'}")
    splits = load(FileSource(file))
    assert numbers(splits.test) == set(range(20)) and not splits.test_is_drawn
    assert "Left out 2 test image(s) of a group that an earlier split has:" in splits.notes

    file = table("label,patient,split", lambda i: f"{i // 4},{'train' if i % 4 else 'test'}")
    with pytest.raises(UserError, match="all 30 test images are of groups that training has"):
        FileSource(file).load()
    assert len(load(FileSource(file, group_column=False)).test) == 30


def test_a_later_test_skips_new_photos_of_trained_patients(table):
    source = FileSource(table("label,patient", lambda i: i // 4, range(0, 120, 3)))
    splits = source.load()
    table("label,patient", lambda i: i // 4)
    test, _ = source.load_test(splits.classes, splits.seen)
    assert numbers(test) == {i for i in range(120) if i // 4 in patients(splits)[2]}


@pytest.mark.parametrize("cells", [lambda i: i // 4, lambda i: ""])
def test_more_photos_and_classes_and_other_labels_move_no_image(table, cells):
    some = sorted(np.random.default_rng(0).permutation(120)[:70].tolist())
    before = numbers(FileSource(table("label,patient", cells, some)).load().test)
    file = table("label,patient", cells)
    file.write_text(file.read_text().replace("7.png,b", "7.png,new"))
    after = FileSource(file).load()
    assert len(after.classes) == 3 and before == numbers(after.test) & set(some) != set()


def test_folds_test_each_group_once(table, load):
    file = table("label,patient,split", lambda i: f"{i // 4},{'test' if i < 20 else 'train'}")
    tested = [patients(load(FileSource(file, folds=3, fold=k)))[2] for k in range(3)]
    assert all(tested) and sorted(p for fold in tested for p in fold) == list(range(5, 30))


def test_bad_settings_are_named(table):
    file = table("label,kind", lambda i: i % 2)
    for root, options, message in (
        (file, {"group_column": "farm"}, 'no column "farm"'),
        (file, {"group_column": "kind"}, "most classes lie in a single one"),
        (file.parent, {"group_column": "farm"}, "is a folder"),
        (file, {"folds": 3, "fold": 3}, "fold is 3"),
        (file, {"fold": 1}, "folds is None"),
    ):
        with pytest.raises(UserError, match=message):
            FileSource(root, **options).load()


def part(random):
    """A bright disc, as all parts have, with a faint texture of its own."""
    disc = np.hypot(*np.ogrid[-48:48, -48:48]) < 40
    texture = gaussian_filter(random.normal(size=(96, 96)), 1.2)
    return Image.fromarray(
        (70 + 90 * gaussian_filter(1.0 * disc, 3) + 40 * texture).astype("uint8")
    )


COPIES = {
    "resaved.jpg": lambda image: image,
    "resized.png": lambda image: image.resize((60, 64)),
    "darker.png": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    "shifted.png": lambda image: image.crop((3, 1, 95, 94)),
    "deep.tif": lambda image: Image.fromarray(np.asarray(image).astype(np.uint16) * 16),
}


def test_near_duplicates_are_held_out_as_one_and_move_no_original(tmp_path, load):
    random = np.random.default_rng(0)
    originals = {tmp_path / "ab"[i % 2] / f"{i}.png": part(random) for i in range(60)}
    for path, image in originals.items():
        path.parent.mkdir(exist_ok=True)
        image.save(path)
    before = load(FileSource(tmp_path))
    assert not any("near-duplicate" in note for note in before.notes)

    for path, image in originals.items():
        for name, change in COPIES.items():
            change(image).save(path.with_name(f"{path.stem}_{name}"))
    after = load(FileSource(tmp_path))
    assert any(note.startswith("Found 360 near-duplicates in 60 group") for note in after.notes)
    assert {path for path in after.test.images if "_" not in Path(path).name} == {
        *before.test.images
    }
    assert len(after.test) == 6 * len(before.test) == 6 * len(np.unique(after.test.groups))
    assert len(np.unique(FileSource(tmp_path, near_duplicates=False).load().train.groups)) > 200


def test_near_duplicates_across_the_users_splits_are_counted(tmp_path, load):
    random = np.random.default_rng(0)
    for i in range(30):
        image, folder = part(random), "ab"[i % 2]
        for split in ("train", "test"):
            (tmp_path / split / folder).mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / ("train" if i < 24 else "test") / folder / f"{i}.png")
        if i < 4:
            image.save(tmp_path / "test" / folder / f"{i}.jpg")
    splits = load(FileSource(tmp_path))
    assert splits.twins == 4 and "4 of your 10 test images have a near-dup" in str(splits.notes)


def test_noisy_frames_are_one_group_but_alike_digits_are_not(tmp_path):
    random, digits = np.random.default_rng(0), load_digits()
    images = {f"digits/{i}": 15 * image for i, image in enumerate(digits.images[:300])}
    for i in range(20):
        scene = np.kron(random.integers(40, 216, (4, 4)), np.ones((2, 2)))
        images |= {f"frames/{i}_{k}": scene + random.normal(0, 1, (8, 8)) for k in range(4)}
    for name, pixels in images.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.kron(pixels, np.ones((4, 4))).astype("uint8")).save(
            f"{tmp_path}/{name}.png"
        )
    train = FileSource(tmp_path, val_share=0, test_share=0).load().train
    assert [len(np.unique(train.groups[members])) for members in train.members()] == [300, 20]
