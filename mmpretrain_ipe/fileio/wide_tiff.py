"""TIFFs of more than 8 bits that Pillow cuts short or has no mode for: colour, and doubles."""

from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin
from tifffile import EXTRASAMPLE, TiffFile


class WideTiff(ImageFile.ImageFile):
    """A Pillow plugin that reads only the header, so that the size is checked as for any file."""

    format = "WIDE_TIFF"

    @staticmethod
    def accepts(prefix: bytes) -> bool:
        """Tell whether a file starts as a TIFF does."""
        return prefix[:4] in TiffImagePlugin.PREFIXES

    def _open(self) -> None:
        file: Any = self.fp
        page = TiffFile(file).pages.first
        if page.bitspersample <= 8:
            raise SyntaxError("not a TIFF of more than 8 bits")  # Pillow's word for "not mine".
        self._size, self._mode = (page.imagewidth, page.imagelength), "F"
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
        self.info["exif"] = exif.tobytes()


def read_tiff(file: Any) -> np.ndarray:
    """Read the first page's values as ``(H, W)`` or ``(H, W, C)``. OpenCV garbles some layouts."""
    page = TiffFile(file).pages.first
    pixels = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
    if page.samplesperpixel == 4 and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,):
        return pixels[..., :3]
    if page.samplesperpixel not in (1, 3) and (
        page.samplesperpixel > 4 or EXTRASAMPLE.UNSPECIFIED in page.extrasamples
    ):
        raise ValueError(f"its {page.samplesperpixel} channels are neither gray nor RGB")
    return pixels
