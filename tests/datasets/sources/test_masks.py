import cv2
import numpy as np
import pytest
from PIL import Image

from mmpretrain_ipe.datasets.sources import FileSource


def photo(label, number):
    coarse = np.random.default_rng([label, number]).integers(0, 256, (5, 5, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((64, 64), Image.Resampling.BICUBIC))


def binary(pixels):
    return np.uint8(pixels[..., 0] > 127) * 255


def write(root, pattern, change=np.asarray, seed=0):
    paths = set()
    for label, name in enumerate(("cat", "dog")):
        for number in range(8):
            path = root / pattern.format(name=name, n=8 * label + number)
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(change(photo(label + seed, number))).save(path)
            paths.add(str(path))
    return paths


def used(splits):
    return {*splits.train.images, *splits.val.images, *splits.test.images}


@pytest.mark.parametrize(
    ("photos", "masks", "change"),
    [
        ("{name}/{n}.jpg", "{name}/{n}.png", binary),
        ("{name}/{n}.png", "{name}/{n}.jpg", binary),
        ("{name}/{n}.png", "{name}/{n}_lesion.png", binary),
        ("{name}/{n}.png", "{name}/{n}.tif", lambda pixels: np.uint16(pixels[..., 0] // 64)),
        ("{name}/{n}.jpg", "{name}/{n}_mask.jpg", binary),
        ("{name}/case ({n}).png", "{name}/case ({n})_mask_1.png", binary),
        ("{name}/img_{n}.png", "{name}/seg_{n}.png", lambda pixels: pixels // 128 * 128),
        ("{name}/images/{n}.png", "{name}/masks/{n}.png", lambda pixels: binary(pixels)[::2, ::2]),
        ("{name}/{n}.jpg", "ground_truth/{n}.png", binary),
        ("{name}/{n}.jpg", "{name}/{n}_gt.png", lambda pixels: binary(pixels) * 0),
    ],
)
def test_masks_are_left_out_in_training_and_in_a_later_test(tmp_path, load, photos, masks, change):
    wanted = write(tmp_path / "data", photos)
    write(tmp_path / "data", masks, change)
    splits = load(FileSource(tmp_path / "data"))
    assert used(splits) == wanted and splits.classes == ("cat", "dog")
    assert "Left out 16 segmentation mask(s):" in splits.notes


@pytest.mark.parametrize(
    ("first", "second", "change"),
    [
        ("{name}/{n}.jpg", "{name}/{n}.png", np.asarray),
        ("{name}/{n}.jpg", "{name}/{n}_label.jpg", np.asarray),
        ("{name}/{n}.jpg", "{name} with mask/{n}.jpg", np.asarray),
        ("{name}/{n}.jpg", "{name} sketch/{n}.png", binary),
        ("{name}/{n}.jpg", "{name}/drawing{n}.png", binary),
    ],
)
def test_photos_and_drawings_with_like_names_are_kept(tmp_path, load, first, second, change):
    wanted = write(tmp_path, first) | write(tmp_path, second, change, seed=2)
    assert used(load(FileSource(tmp_path))) == wanted


def test_blurred_masks_of_small_objects_on_white(tmp_path, load):
    def on_white(pixels):
        return np.pad(pixels[::3, ::3, 0], 21, constant_values=255)

    def outline(pixels):
        return cv2.blur(np.uint8(on_white(pixels) < 200) * 255, (2, 2))

    wanted = write(tmp_path, "{name}/{n}.png", on_white)
    write(tmp_path, "{name}/{n}_mask.jpg", outline)
    assert used(load(FileSource(tmp_path))) == wanted


def test_masks_alone_can_be_classified(tmp_path, load):
    wanted = write(tmp_path, "{name}/{n}_mask.png", binary)
    assert used(load(FileSource(tmp_path))) == wanted
