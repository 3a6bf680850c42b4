"""The header of a TIFF whose values Pillow has no mode for, such as doubles or colour floats."""

from typing import Any

from PIL import ExifTags, ImageFile, TiffImagePlugin

_BIG_TIFF = 43


class WideTiff(ImageFile.ImageFile):
    """A Pillow plugin that gives only the size, so that it is checked before OpenCV decodes."""

    format = "WIDE_TIFF"

    @staticmethod
    def accepts(prefix: bytes) -> bool:
        """Tell whether a file starts as a TIFF does."""
        return prefix[:4] in TiffImagePlugin.PREFIXES

    def _open(self) -> None:
        file: Any = self.fp
        header = file.read(8)
        if _BIG_TIFF in header[2:4]:
            header += file.read(8)
        tags = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(tags.next)
        tags.load(file)
        if tags.get(ExifTags.Base.SamplesPerPixel, 1) not in (1, 3, 4):
            raise ValueError("it is neither gray, RGB nor RGBA")
        if min(tags.get(ExifTags.Base.BitsPerSample, [1])) <= 8:
            raise SyntaxError("not a TIFF of more than 8 bits")  # Pillow's word for "not mine".
        self._size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        self._mode = "F"
