"""The pictures that the page can show, and the corrections to their labels.

A request names a picture by its number here, and so can reach no other file.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO, StringIO
from pathlib import Path

import numpy as np
from PIL import Image

from mmpretrain_ipe.datasets.sources.corrections import COLUMNS, Correction, Corrections
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import Decoding
from mmpretrain_ipe.fileio.files import replacing
from mmpretrain_ipe.fileio.images import load_image
from mmpretrain_ipe.fileio.rows import as_text
from mmpretrain_ipe.visualization.privacy import short_name

# JPEG would smear an image this small, which the page then enlarges.
_LOSSLESS_UP_TO = 128


@dataclass
class Picture:
    """A file or RGB pixels, and its label."""

    image: str | np.ndarray
    label: str


class Gallery:
    """Numbers the pictures, and keeps the corrections file. It never writes to an image or a table
    of labels.
    """

    def __init__(self, pictures: Sequence[Picture], decoding: Decoding, file: Path) -> None:
        self.pictures, self.decoding, self.file = pictures, decoding, file
        self.corrections = Corrections.read(file)

    def name(self, number: int) -> str:
        """A picture's folder and file name."""
        image = self.pictures[number].image
        return short_name(image) if isinstance(image, str) else f"image {number}"

    def correction(self, number: int) -> Correction | None:
        """The correction that a picture has, if any."""
        return self.corrections.of(self.pictures[number].image)

    def correct(self, number: int, label: str) -> None:
        """Give a picture a label. Its first label takes the correction back."""
        # The file is read again, since its owner may have edited it.
        corrections, picture = Corrections.read(self.file), self.pictures[number]
        if not corrections.is_plain:
            raise UserError(
                f"{self.file.name} has columns or rows of your own, which a rewrite would lose. "
                "Add the correction there, or move the file away."
            )
        earlier = corrections.of(picture.image)
        was = (earlier or self.correction(number) or Correction("", "", picture.label, 0)).was
        rows = [row for row in corrections.rows if row is not earlier]
        if label != was:
            rows.append(Correction.for_image(picture.image, label, was))
        text = StringIO()
        csv.writer(text).writerows([COLUMNS, *(map(as_text, row.cells) for row in rows)])
        with replacing(self.file) as partial:
            partial.write_bytes(text.getvalue().encode("utf-8-sig", "replace"))
        self.corrections, picture.label = Corrections(rows), label

    def shrunk(self, source: str | np.ndarray, side: int) -> Image.Image:
        """An image as the model decodes it, no larger than ``side``."""
        image = load_image(source, side, self.decoding)
        image.thumbnail((side, side))
        return image


def for_browser(image: Image.Image) -> tuple[bytes, str]:
    """Encode an image without its metadata, and give the media type."""
    lossless = image.mode == "RGBA" or max(image.size) <= _LOSSLESS_UP_TO
    kind, buffer = "png" if lossless else "jpeg", BytesIO()
    Image.fromarray(np.asarray(image)).save(buffer, kind, quality=90)
    return buffer.getvalue(), f"image/{kind}"
