"""Numbers as people type them: ``0,5``, ``1 234.5``, ``12%``, ``$20``."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from mmpretrain_ipe.errors import UserError

_NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?=[.,]?\d)"
    # Digits in threes, or as India groups them, in twos and a last three.
    r"(?P<whole>\d*|[1-9]\d{0,2}(?P<group>[ ,.'’])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d*))?"
    r"(?P<exponent>[eE][-+]?\d+)? ?(?P<percent>%?)"
)
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def is_number(text: str) -> bool:
    """Whether a cell holds a finite number, in any notation."""
    return _match(text) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Tell from a column's unambiguous numbers whether its decimal mark is ``.`` or ``,``."""
    marks = set()
    for match in filter(None, map(_match, cells)):
        if not _THOUSANDS_OR_DECIMAL.fullmatch(match[0]):
            marks.add(match["mark"] or {",": ".", ".": ","}.get(match["group"]))
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def parse_number(text: str, mark: str | None = None, counts: bool = False) -> float | None:
    """Read a number, or give ``None`` if the text is none. ``50%`` is 0.5.

    Args:
        mark: The column's ``decimal_mark``, which settles ``1,500`` and ``1.500``.
        counts: Whether whole numbers are expected. Without a ``mark``, ``1,500`` is then 1500 and
            ``1.500`` is ambiguous. Otherwise ``1.500`` is 1.5 and ``1,500`` is ambiguous.

    Raises:
        UserError: If it is ambiguous. The caller adds the file and the line to the message.
    """
    if (match := _match(text)) is None:
        return None
    whole, fraction = re.sub(r"\D", "", match["whole"]), match["fraction"] or ""
    if _THOUSANDS_OR_DECIMAL.fullmatch(match[0]):
        if mark is None and counts == (match["mark"] == "."):
            raise UserError(
                f"{text} could be thousands or a decimal. "
                f"Write {whole}{fraction} or {whole}.{fraction}0."
            )
        if match["mark"] != (mark or "."):
            whole, fraction = whole + fraction, ""
    value = float(f"{match['sign']}{whole}.{fraction}{match['exponent'] or ''}")
    return value / 100 if match["percent"] else value


def _match(text: str) -> re.Match[str] | None:
    # NFKC turns full-width digits and no-break spaces into plain ones.
    return _NUMBER.fullmatch(normalize("NFKC", text).strip().strip("$€£¥ ").replace("−", "-"))
