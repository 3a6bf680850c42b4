"""Finding, decoding and recognising images, the same way for training and for prediction."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.utils.cores import usable_cores

MAX_PIXELS = 160 * 10**6
MAX_FILE_BYTES = 10**9
# HEIC cannot be decoded. It is listed so that such photos are reported instead of overlooked.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif"}
)
_TINY_BYTES = 8000
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF")
_SYSTEM_NAMES = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
    | {"lost+found", "thumbs.db", "desktop.ini"}
)
_TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} megapixels"

# Pillow warns from 89 megapixels, which phones exceed. MAX_PIXELS guards in its place.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

Result = TypeVar("Result")


class UnreadableImage(UserError):
    """An image that cannot be decoded. ``reason`` gives the cause without the image's name."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"cannot read {name}: {reason}. Replace or remove it.")
        self.name = name
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.name, self.reason)


def load_image(
    source: str | Path | np.ndarray | Image.Image, min_size: int | None = None
) -> Image.Image:
    """Read an image as upright 8-bit RGB, with transparent parts on white.

    Args:
        source: A path, a Pillow image, or an array of shape ``(H, W)`` or ``(H, W, C)`` whose
            channels are gray, gray and alpha, RGB or RGBA.
        min_size: Lets a JPEG be decoded at 1/2, 1/4 or 1/8 of its size, as long as its short side
            keeps this many pixels.

    Raises:
        UnreadableImage: If it is missing, damaged, of an unknown format or too large.
    """
    if isinstance(source, str | Path):
        with open_image(source) as image:
            return decode(image, min_size)
    with _reporting("the image"):
        image = _from_array(source) if isinstance(source, np.ndarray) else source
        _check_size(image)
        return decode(image)


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """Read a file's header only. A failure within the block becomes an ``UnreadableImage``."""
    with _reporting(str(path)), Path(path).open("rb") as file:
        image = Image.open(file, formats=_formats())
        _check_size(image)
        yield image


def decode(image: Image.Image, min_size: int | None = None) -> Image.Image:
    """Finish reading an image from :func:`open_image`, as :func:`load_image` describes."""
    if min_size is not None:
        image.draft(None, (min_size, min_size))
    image.load()
    return _to_rgb(_upright(image))


def verify(path: str, trusted: Container[int] = ()) -> int:
    """Give a file's fingerprint, after decoding it as cheaply as will still reveal damage.

    A file whose fingerprint is in ``trusted`` is not decoded.
    """
    with _reporting(path), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise ValueError(f"more than the limit of {MAX_FILE_BYTES // 10**6:,} MB")
        content = file.read()
        fingerprint = _digest(content)
        if fingerprint not in trusted:
            image = Image.open(BytesIO(content), formats=_formats())
            _check_size(image)
            decode(image, min_size=1)
    return fingerprint


def fingerprints(images: Sequence[str] | np.ndarray) -> np.ndarray:
    """Hash the bytes of each file, or of each row of an array, to ``uint64`` of shape ``(N,)``."""
    if isinstance(images, np.ndarray):
        return np.array([_digest(image.tobytes()) for image in images], dtype=np.uint64)
    return np.array(map_files(_file_digest, images), dtype=np.uint64)


def map_files(function: Callable[[str], Result], paths: Sequence[str]) -> list[Result]:
    """Apply a function to every path on a few threads, keeping the order."""
    # With tiny files, threads only take turns at the interpreter lock, which is slower than one.
    if all(_is_tiny(path) for path in paths[:: len(paths) // 16 + 1]):
        return [function(path) for path in paths]
    threads = min(8, usable_cores())
    size = max(1, min(256, math.ceil(len(paths) / (4 * threads))))
    with ThreadPoolExecutor(threads) as pool:
        chunks = pool.map(
            lambda start: [function(path) for path in paths[start : start + size]],
            range(0, len(paths), size),
        )
        return [result for chunk in chunks for result in chunk]


def _is_tiny(path: str) -> bool:
    return Path(path).is_file() and Path(path).stat().st_size < _TINY_BYTES


def find_images(folder: str | Path) -> Iterator[Path]:
    """Yield the image files in and below a folder, sorted by name.

    Links to folders are followed, each folder once.
    """
    return map(Path, image_paths(folder))


def image_paths(folder: str | Path, visited: set[str] | None = None) -> Iterator[str]:
    """Like :func:`find_images`, as strings, and skipping the real paths in ``visited``."""
    visited = set() if visited is None else visited
    real = os.path.realpath(folder)
    if real in visited:
        return
    visited.add(real)
    for entry in visible_entries(folder):
        if is_folder(entry):
            yield from image_paths(entry.path, visited)
        elif has_image_suffix(entry.name):
            yield entry.path


def visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """List a folder by name, without hidden files and what operating systems leave behind."""
    try:
        with os.scandir(folder) as entries:
            visible = [
                entry
                for entry in entries
                if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES
            ]
    except OSError as error:
        raise UserError(f"cannot list {folder}: {error.strerror}. Check the path.") from error
    return sorted(visible, key=lambda entry: entry.name)


def is_folder(entry: os.DirEntry[str]) -> bool:
    """Tell whether an entry is a folder or a link to one. A link to itself is neither."""
    try:
        return entry.is_dir()
    except OSError:
        return False


def has_image_suffix(name: str) -> bool:
    """Tell whether a file name ends like an image's, in any letter case."""
    return name[name.rfind(".") :].lower() in SUFFIXES


@cache
def _formats() -> tuple[str, ...]:
    """Name the decoders to try. Left open, Pillow would also hand PostScript to Ghostscript."""
    Image.init()
    return tuple(name for name in _FORMATS if name in Image.OPEN)


@contextmanager
def _reporting(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UnreadableImage(name, _TOO_LARGE) from error
    except UnidentifiedImageError as error:
        heic = name.lower().endswith((".heic", ".heif"))
        reason = (
            "HEIC must be converted to JPEG first" if heic else "not an image in a known format"
        )
        raise UnreadableImage(name, reason) from error
    except Exception as error:  # Pillow's decoders raise almost any type on damaged data.
        reason = getattr(error, "strerror", None) or first_line(error)
        raise UnreadableImage(name, reason) from error


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if 0 in image.size:
        raise ValueError("it has no pixels")


def _upright(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. ``ImageOps.exif_transpose`` fails on other, malformed tags."""
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation))
    if turn is None:
        return image
    turned = image.transpose(turn)
    # Otherwise it would be turned again if it came back here.
    turned.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return turned


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim != 2 and (pixels.ndim != 3 or pixels.shape[2] > 4):
        raise ValueError(f"its shape is {pixels.shape}, not height x width x channels")
    return Image.fromarray(_to_bytes(pixels))


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    """Scale to ``uint8``. Types without a natural range take the first usual one that fits."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        return (pixels >> 8).astype(np.uint8)
    ranges = (255, 65535) if pixels.dtype.kind in "iu" else (1, 255, 65535)
    if not 0 <= pixels.min() <= pixels.max() <= ranges[-1]:
        raise ValueError("its pixel values are not between 0 and 65535")
    white = next(top for top in ranges if pixels.max() <= top)
    return np.rint(pixels.astype(np.float32) * (255 / white)).astype(np.uint8)


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


def _file_digest(path: str) -> int:
    with _reporting(path):
        return _digest(Path(path).read_bytes())
