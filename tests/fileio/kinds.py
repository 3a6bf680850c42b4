"""The ways in which cameras and programs store one gray picture of 8 bits."""

import cv2
import numpy as np
from PIL import Image
from pillow_heif import from_pillow
from tifffile import imwrite


def _opencv(change):
    return lambda path, gray: cv2.imwrite(str(path), change(gray))


def _pillow(change, **options):
    return lambda path, gray: Image.fromarray(change(gray)).save(path, **options)


def _tiff(change, **options):
    return lambda path, gray: imwrite(path, change(gray), photometric="rgb", **options)


def _pgm(path, gray):
    header = f"P5 {gray.shape[1]} {gray.shape[0]} 4095\n".encode()
    path.write_bytes(header + (gray.astype(np.uint16) * 16).astype(">u2").tobytes())


def _turned(change):
    exif = Image.Exif()
    exif[0x0112] = 6
    return _pillow(lambda gray: change(np.rot90(gray)), exif=exif)


def _wide(gray, factor=1):
    return gray.astype(np.uint16) * factor


def _cut_out(level):
    return lambda gray: np.dstack([np.full_like(gray, level)] * 3 + [gray])


#: Each kind's suffix and writer. A set of such files must decode to the gray pictures exactly.
EXACT = {
    "8 bits": (".png", _pillow(lambda gray: gray)),
    "8 bits in 16": (".png", _pillow(_wide)),
    "12 bits in 16": (".tif", _pillow(lambda gray: _wide(gray, 16))),
    "16 bits": (".png", _pillow(lambda gray: _wide(gray, 257))),
    "turned 10 bits": (".png", _turned(lambda gray: _wide(gray, 4))),
    "turned TIFF": (".tif", _turned(lambda gray: _wide(gray, 4))),
    "colour PNG": (".png", _opencv(lambda gray: np.dstack([_wide(gray, 4)] * 3))),
    "colour TIFF": (".tif", _opencv(lambda gray: np.dstack([_wide(gray, 16)] * 3))),
    "planar TIFF": (
        ".tif",
        _tiff(lambda gray: np.stack([_wide(gray)] * 3), planarconfig="separate"),
    ),
    "colour and infrared": (
        ".tif",
        _tiff(lambda gray: np.dstack([_wide(gray)] * 4), extrasamples=[0]),
    ),
    "turned colour floats": (
        ".tif",
        _tiff(lambda gray: np.dstack([np.rot90(gray) / 255] * 3), extratags=[(274, 3, 1, 6)]),
    ),
    "PGM": (".pgm", _pgm),
    "PPM": (".ppm", _opencv(lambda gray: np.dstack([_wide(gray)] * 3))),
    "float": (".tif", _pillow(lambda gray: np.float32(gray / 255))),
    "double": (".tif", _opencv(lambda gray: gray / 255)),
    "32 bits": (".tif", _pillow(lambda gray: gray.astype(np.int32) * 4096)),
    "white on transparent": (".png", _pillow(_cut_out(255))),
    "black on transparent": (".png", _pillow(lambda gray: _cut_out(0)(255 - gray))),
    "16 bits on transparent": (".png", _opencv(lambda gray: _cut_out(65535)(_wide(gray, 257)))),
    "bad EXIF": (".png", _pillow(lambda gray: gray, exif=b"Exif\0\0no header")),
}
#: These keep the picture, but not its exact levels.
CLOSE = {
    "thermal": (".png", _pillow(lambda gray: _wide(gray, 2) + 29000)),
    "signed": (".tif", _opencv(lambda gray: gray.astype(np.int16) * 8 - 1024)),
    "colour float": (".tif", _opencv(lambda gray: np.float32(np.dstack([gray / 128 - 1] * 3)))),
    "kelvin": (".tif", _pillow(lambda gray: np.float32(280 + gray / 20))),
    "tiny floats": (".tif", _pillow(lambda gray: np.float32(gray * 1e-6))),
    "HEIC": (".HEIC", lambda path, gray: from_pillow(Image.fromarray(gray)).save(path)),
    "JPEG, bad EXIF": (".jpg", _pillow(lambda gray: gray, dpi=(72, 72), exif=b"Exif\0\0no header")),
}
KINDS = EXACT | CLOSE


def picture(label, number):
    """A bright bar on noise, at a place that depends on the label."""
    gray = np.random.default_rng([label, number]).integers(0, 60, (16, 24), dtype=np.uint8)
    gray[:, 5 + 5 * label : 9 + 5 * label] = 255 - number
    gray[:3, :3] = 0
    return gray


def write_set(root, kind, count=12, names="abc"):
    """Write class folders of one kind, and give each path's picture."""
    suffix, write = KINDS[kind]
    pictures = {}
    for label, name in enumerate(names):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            path = root / name / f"{number}{suffix}"
            pictures[str(path)] = picture(label, number)
            write(path, pictures[str(path)])
    return pictures
