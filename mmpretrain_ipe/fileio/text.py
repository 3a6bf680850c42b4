"""Reading a user's text file, in the encodings that editors and Excel save."""

import logging
from collections.abc import Callable
from pathlib import Path

import chardet

from mmpretrain_ipe.errors import UserError

MAX_BYTES = 100 * 10**6
# A few class names are too little text to tell code pages apart. With more of them on this list,
# Windows-1252 files get misread.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

Log = Callable[[str], None]
log_to_console: Log = logging.getLogger(__name__).warning


def read_bytes(path: str | Path) -> bytes:
    """Read a file of at most ``MAX_BYTES``."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Shorten it.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: str | Path, log: Log = log_to_console) -> str:
    """Read UTF-8, UTF-16 or Windows-1252, with every line ending as a line feed.

    Args:
        log: Is told the encoding, unless that is UTF-8.
    """
    data = read_bytes(path)
    found = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise UserError(
            f'{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as "CSV UTF-8".'
        ) from error
    if not encoding.lower().startswith(("ascii", "utf-8")):
        log(f"{path} is read as {encoding}.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
