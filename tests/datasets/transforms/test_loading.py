import numpy as np
import pytest
from PIL import Image
from torchvision import transforms

from mmpretrain_ipe.datasets.transforms import loading
from mmpretrain_ipe.datasets.transforms.loading import LoadImage, LoadRandomCrop, random_extent
from mmpretrain_ipe.errors import UserError


def ramps(width, height):
    """Red rises to the right and green downwards, so that a crop shows where it came from."""
    red, green = np.meshgrid(np.linspace(0, 255, width), np.linspace(0, 255, height))
    return np.stack([red, green, 0 * red], axis=2).round().astype(np.uint8)


def save_turned(pixels, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif, quality=98)


@pytest.mark.parametrize("crop_ratio", [1.0, 0.8])
def test_load_image_matches_resize_and_centre_crop(tmp_path, crop_ratio):
    rgb = ramps(400, 200)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    save_turned(rgb, tmp_path / "a.jpg")
    resized = transforms.Resize(round(32 / crop_ratio))(Image.fromarray(rgb))
    expected = np.asarray(transforms.CenterCrop(32)(resized))[..., ::-1].astype(int)
    for sample in (
        {"img_path": str(tmp_path / "a.png")},
        {"img_path": str(tmp_path / "a.jpg")},
        {"img": rgb[..., ::-1], "img_path": None},
    ):
        result = LoadImage(32, crop_ratio)(sample)["img"]
        assert result.dtype == np.uint8
        assert np.abs(result - expected).max() <= 4


def test_load_image_is_antialiased():
    stripes = np.zeros((200, 200, 3), np.uint8)
    stripes[:, ::2] = 255
    assert np.abs(LoadImage(22)({"img": stripes})["img"] - 127.5).max() < 10


def test_an_array_that_fits_is_passed_on():
    pixels = ramps(8, 8)
    assert LoadImage(8)({"img": pixels})["img"] is pixels


@pytest.mark.parametrize("aspect", [0.5, 1.0, 1.5])
def test_crops_are_distributed_as_torchvisions(aspect):
    np.random.seed(0)
    ours = np.array([random_extent(aspect, (0.08, 1)) for _ in range(2000)])
    image = Image.new("L", (int(400 * aspect), 400))
    draw = transforms.RandomResizedCrop.get_params
    theirs = np.array([draw(image, (0.08, 1), (3 / 4, 4 / 3))[:1:-1] for _ in range(2000)])
    assert ours.mean(axis=0) == pytest.approx((theirs / image.size).mean(axis=0), abs=0.03)


def test_a_panorama_gets_the_largest_crop_that_fits():
    assert random_extent(40, (0.5, 1)) == pytest.approx((1 / 30, 1))


@pytest.mark.parametrize("source", ["array", "turned jpeg"])
def test_a_random_crop_is_upright_seeded_and_of_the_asked_area(tmp_path, source):
    rgb = ramps(900, 450)
    save_turned(rgb, tmp_path / "a.jpg")
    sample = {"img": rgb[..., ::-1]} if source == "array" else {"img_path": str(tmp_path / "a.jpg")}
    crops = []
    for seed in (0, 1, 2, 0):
        np.random.seed(seed)
        crop = LoadRandomCrop(64, scale=(0.2, 0.2))(dict(sample))["img"].astype(float)
        width = (crop[:, -1, 2] - crop[:, 0, 2]).mean() / 255
        height = (crop[-1, :, 1] - crop[0, :, 1]).mean() / 255
        assert crop.shape == (64, 64, 3)
        assert width * height == pytest.approx(0.2, abs=0.015)
        assert 0.73 < 2 * width / height < 1.36
        crops.append(crop)
    assert np.array_equal(crops[0], crops[3])
    assert not np.array_equal(crops[0], crops[1])


def test_a_jpeg_is_decoded_small_but_never_below_the_crop(tmp_path, monkeypatch):
    Image.fromarray(ramps(800, 600)).save(tmp_path / "a.jpg")
    sides = []
    cut = loading._quick_cut

    def measuring(image, box, *arguments):
        sides.append(min(box[2] - box[0], box[3] - box[1]))
        return cut(image, box, *arguments)

    monkeypatch.setattr(loading, "_quick_cut", measuring)
    np.random.seed(0)
    for _ in range(30):
        LoadRandomCrop(64)({"img_path": str(tmp_path / "a.jpg")})
    assert 64 <= min(sides) <= max(sides) < 130


def test_settings_out_of_range():
    with pytest.raises(UserError, match="crop_ratio"):
        LoadImage(32, crop_ratio=1.15)
    with pytest.raises(UserError, match="scale"):
        LoadRandomCrop(32, scale=(1, 0.5))
