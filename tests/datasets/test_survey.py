import cv2
import numpy as np
import pytest
from PIL import Image

from mmpretrain_ipe.engine.data import RunData
from mmpretrain_ipe.errors import UserError
from tests.fileio.kinds import CLOSE, EXACT, picture, write_set

WHOLE = [dict(type="LoadWholeImage")]


def training_set(root, pipeline=WHOLE):
    data = RunData(dict(type="FileSource", root=root, val_share=0, test_share=0))
    return data.training_set(dict(type="LongTailDataset", split="train", pipeline=pipeline))


def decoded(root, pipeline=WHOLE):
    """Each training image's green channel, by path."""
    dataset = training_set(root, pipeline)
    return {path: dataset[i]["img"][..., 1] for i, path in enumerate(dataset.split.images)}


def edit(path, change):
    cv2.imwrite(str(path), change(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)))


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize("loader", ["LoadWholeImage", "LoadImageFromFile"])
def test_a_set_decodes_to_its_pictures(tmp_path, kind, loader):
    pictures = write_set(tmp_path, kind)
    np.testing.assert_equal(decoded(tmp_path, [dict(type=loader)]), pictures)


@pytest.mark.parametrize("kind", CLOSE)
def test_any_other_range_keeps_its_contrast(tmp_path, kind):
    pictures = write_set(tmp_path, kind)
    found = decoded(tmp_path, [dict(type="LoadImageFromFile")])
    ours, theirs = (np.ravel([each[path] for path in pictures]) for each in (found, pictures))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98 and np.ptp(ours) > 200


def test_colours_keep_their_order_in_16_bits(tmp_path):
    write_set(tmp_path, "colour PNG")
    edit(tmp_path / "a/0.png", lambda bgr: bgr * np.uint16([0, 0, 1]))
    assert training_set(tmp_path)[0]["img"].max((0, 1)).tolist() == [0, 0, 255]


def test_a_dark_image_stays_darker_than_the_others(tmp_path):
    pictures = write_set(tmp_path, "PPM")
    edit(tmp_path / "a/0.ppm", lambda pixels: pixels // 4)
    path = str(tmp_path / "a/0.ppm")
    np.testing.assert_equal(decoded(tmp_path)[path], pictures[path] // 4)


def test_hot_pixels_and_a_stray_file_do_not_set_the_scale(tmp_path):
    pictures = write_set(tmp_path, "12 bits in 16")
    hot = np.zeros((16, 24), np.uint16)
    hot[8, 1] = 65535
    for path in pictures:
        edit(path, lambda pixels: pixels | hot)
    edit(tmp_path / "a/0.tif", lambda pixels: pixels * 16)
    path = str(tmp_path / "b/3.tif")
    np.testing.assert_equal(decoded(tmp_path)[path][:, 2:], pictures[path][:, 2:])


def test_a_rare_bright_class_is_not_clipped(tmp_path):
    write_set(tmp_path, "8 bits in 16", count=40)
    write_set(tmp_path, "turned 10 bits", count=1, names="z")
    np.testing.assert_equal(decoded(tmp_path)[str(tmp_path / "z/0.png")], picture(0, 0))


def test_missing_values_are_black(tmp_path):
    write_set(tmp_path, "float")
    edit(tmp_path / "a/0.tif", lambda pixels: np.where(pixels == 0, np.float32("nan"), pixels))
    np.testing.assert_equal(decoded(tmp_path)[str(tmp_path / "a/0.tif")], picture(0, 0))


def test_white_and_black_shapes_both_stay_visible(tmp_path):
    write_set(tmp_path, "white on transparent", names="ab")
    write_set(tmp_path, "black on transparent", names="cd")
    assert min(map(np.ptp, decoded(tmp_path).values())) > 100


def test_a_setting_in_the_config_wins(tmp_path):
    write_set(tmp_path, "8 bits in 16")
    steps = [dict(type="LoadRandomCrop", size=8, decoding=dict(value_range=[0, 1023]))]
    assert max(map(np.max, decoded(tmp_path, steps).values())) == 63
    with pytest.raises(UserError, match="black and then white"):
        decoded(tmp_path, [dict(type="LoadWholeImage", decoding=dict(value_range=4095))])


def test_a_dataset_of_mmpretrain_gets_the_scale_too(tmp_path):
    write_set(tmp_path, "8 bits in 16")
    steps = [dict(type="LoadImageFromFile")]
    config = dict(
        type="CustomDataset", data_root=str(tmp_path), pipeline=steps, _scope_="mmpretrain"
    )
    np.testing.assert_equal(RunData(None).training_set(config)[0]["img"][..., 0], picture(0, 0))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda gray: np.dstack([gray] * 3 + [gray * 0]), "without their alpha channel"),
        (lambda gray: gray // 128 + gray % 2, "all but equal"),
        (lambda gray: gray * 0, "blank and the same under several labels"),
        (lambda gray: np.zeros((1 + gray[4, 0], 1 + gray[5, 0]), np.uint8), "decode to a blank"),
    ],
)
def test_a_set_that_shows_nothing_is_refused(tmp_path, change, cause):
    for path in write_set(tmp_path, "8 bits"):
        edit(path, change)
    with pytest.raises(UserError, match=cause):
        training_set(tmp_path)


def test_two_scales_in_one_set_are_refused(tmp_path):
    write_set(tmp_path, "8 bits in 16")
    for path in tmp_path.glob("*/*[02468].png"):
        edit(path, lambda pixels: pixels * 257)
    with pytest.raises(
        UserError, match=r"18 of 36 images .* from 0 to 65535\. Save all images on one"
    ):
        training_set(tmp_path)


def test_test_images_on_another_scale_are_refused(tmp_path):
    write_set(tmp_path, "8 bits in 16")
    data = RunData(dict(type="FileSource", root=tmp_path))
    data.trained_on = ("a", "b", "c"), np.zeros(0, np.uint64)
    with pytest.raises(UserError, match="and the model's from 0 to 65535"):
        data.dataset(dict(type="LongTailDataset", split="test", pipeline=WHOLE))


def test_one_class_may_be_empty_scenes(tmp_path):
    write_set(tmp_path, "12 bits in 16")
    for path in tmp_path.glob("a/*"):
        edit(path, lambda pixels: pixels // 200)
    assert len(training_set(tmp_path)) == 36


def test_a_fine_texture_is_no_blank(tmp_path):
    for number in range(8):
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        checks = np.uint8(np.indices((64, 64)).sum(0) % 2 * (100 + 10 * number))
        Image.fromarray(checks + 60 - 5 * number).save(tmp_path / f"{number % 2}/{number}.jpg")
    assert len(training_set(tmp_path)) == 8
