import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from mmpretrain_ipe.fileio.images import (
    UnreadableImage,
    find_images,
    fingerprints,
    load_image,
)
from mmpretrain_ipe.fileio.traits import examine

ORANGE = (200, 100, 50)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "mode", "stored", "expected"),
    [
        *((f"a.{end}", "RGB", ORANGE, ORANGE) for end in ("JPG", "png", "tiff", "webp", "bmp")),
        ("ねぎ 1.gif", "RGB", ORANGE, ORANGE),
        ("a.png", "1", 1, (255,) * 3),
        ("a.jpg", "L", 90, (90,) * 3),
        ("a.png", "I;16", 90 * 257, (90,) * 3),
        ("a.tif", "I;16B", 90 * 257, (90,) * 3),
        ("a.tif", "I", 90 * 257, (90,) * 3),
        ("a.tif", "F", 0.2, (51,) * 3),
        ("a.png", "RGBA", (*ORANGE, 255), ORANGE),
        ("a.png", "RGBA", (0, 0, 0, 0), (255,) * 3),
        ("a.png", "LA", (0, 51), (204,) * 3),
        ("a.jpg", "CMYK", (55, 155, 205, 0), ORANGE),
    ],
)
def test_every_format_gives_its_colour_as_rgb(tmp_path, name, mode, stored, expected):
    Image.new(mode, (16, 8), stored).save(tmp_path / name)
    image = load_image(tmp_path / name)
    assert (image.mode, image.size) == ("RGB", (16, 8))
    assert image.getpixel((3, 3)) == pytest.approx(expected, abs=2)
    with Image.open(tmp_path / name) as opened:
        assert np.array_equal(load_image(opened), image)


def test_a_palette_with_a_transparent_entry(tmp_path):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([0, 0, 0, *ORANGE])
    image.save(tmp_path / "a.png", transparency=0)
    assert np.asarray(load_image(tmp_path / "a.png")).tolist() == [[[255] * 3, list(ORANGE)]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation_is_applied_once(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(noise(8, 16)).save(path, exif=exif)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert expected.shape[:2] == ((16, 8) if orientation > 4 else (8, 16))
    assert np.array_equal(load_image(path), expected)
    assert np.array_equal(load_image(load_image(path)), expected)


@pytest.mark.parametrize(
    "pixels",
    [
        np.full((4, 6), 51, np.uint8),
        np.full((4, 6, 1), 51, np.int64),
        np.full((4, 6, 3), 0.2),
        np.full((4, 6, 3), 51.0),
        np.full((4, 6, 3), 51 * 257, np.uint16),
    ],
)
def test_arrays_of_any_usual_type(pixels):
    assert np.array_equal(load_image(pixels), np.full((4, 6, 3), 51))


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (np.zeros((3, 32, 32), np.uint8), "shape"),
        (np.zeros((0, 4, 3), np.uint8), "no pixels"),
        (np.full((4, 4), np.nan), "pixel values"),
        (np.full((4, 4), -1.0), "pixel values"),
    ],
)
def test_arrays_that_are_no_image(pixels, reason):
    with pytest.raises(UnreadableImage, match=reason):
        load_image(pixels)


@pytest.mark.parametrize(("min_size", "short"), [(None, 400), (201, 400), (200, 200), (51, 100)])
def test_a_jpeg_is_reduced_no_further_than_asked(tmp_path, min_size, short):
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg")
    assert load_image(tmp_path / "a.jpg", min_size).size == (2 * short, short)


@pytest.mark.parametrize("read", [load_image, examine])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "bmp", "tif"])
def test_a_truncated_file_is_unreadable(tmp_path, read, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(noise(64, 64)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UnreadableImage, match=f"a.{suffix}"):
        read(str(path))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("read", [load_image, examine])
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_the_header_alone_refuses_a_huge_image(tmp_path, read, side):
    path = tmp_path / "a.png"
    Image.new("L", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(UnreadableImage, match="160 megapixels"):
        read(str(path))


@pytest.mark.parametrize(
    ("name", "reason"),
    [("a.jpg", "known format"), ("a.HEIC", "known format"), ("b.jpg", "No such file")],
)
def test_the_reason_survives_a_worker_process(tmp_path, name, reason):
    for existing in ("a.jpg", "a.HEIC"):
        (tmp_path / existing).write_text("text")
    with pytest.raises(UnreadableImage) as caught:
        load_image(tmp_path / name)
    assert reason in pickle.loads(pickle.dumps(caught.value)).reason


def test_fingerprints_follow_content(tmp_path):
    paths = [str(tmp_path / f"{number}.png") for number in range(40)]
    for number, path in enumerate(paths):
        Image.new("L", (2, 2), number % 20).save(path)
    pixels = np.stack([np.asarray(load_image(path)) for path in paths])
    for found in (fingerprints(paths), fingerprints(pixels)):
        assert found.dtype == np.uint64
        assert np.array_equal(found[:20], found[20:])
        assert len(set(found)) == 20
    assert fingerprints(paths).tolist() == [examine(path)[0] for path in paths]
    assert fingerprints([]).shape == (0,)


def test_find_images_skips_litter_and_survives_a_loop(tmp_path):
    wanted = ["a/deep/z.webp", "a/x.JPG", "b.png"]
    litter = ["a/._x.JPG", "a/Thumbs.db", ".DS_Store", ".git/c.png", "__MACOSX/d.jpg", "jpg"]
    for name in wanted + litter:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "a/self").symlink_to("self")
    assert list(find_images(tmp_path)) == [tmp_path / name for name in wanted]
