"""Giving one name to a class whose labels were typed or exported in several ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from unicodedata import normalize

from mmpretrain_ipe.datasets.sources.listing import class_name
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.text import Log
from mmpretrain_ipe.utils.class_names import group_key

# pandas may write 3 as 3.0, NumPy as 3.000e+00, and an East Asian keyboard as ３.
_WHOLE_NUMBER = re.compile(r"-?\d+([.,]0+)?|-?\d(\.\d+)?[eE]\+0\d")
# A spelling is a slip if the usual one is this many times as frequent. Otherwise it may be a class
# of its own, as ImageNet's dog "Cardigan" is beside "cardigan".
_SLIP_RATIO = 4


def class_names(labels: Sequence[str], lines: Sequence[int], file: Path, log: Log) -> list[str]:
    """Give the class of each label, which stands on that line of the file."""
    names = list(map(class_name, labels))
    counts = Counter(names)
    if all(map(_WHOLE_NUMBER.fullmatch, counts)):
        numbers = {name: _as_number(name) for name in counts}
        return [numbers[name] for name in names]

    def where(name: str) -> str:
        return f"{file}, line {lines[names.index(name)]}"

    spellings = defaultdict(list)
    for name in counts:
        if "\n" in name:
            raise UserError(f"{where(name)}: the label spans lines. Check its quotes.")
        spellings[group_key(name)].append(name)
    meant = {}
    for key, alike in spellings.items():
        usual, *slips = sorted(alike, key=lambda name: (-counts[name], name != key))
        for slip in slips:
            if counts[slip] > max(1, counts[usual] / _SLIP_RATIO):
                raise UserError(
                    f'{where(slip)}: the label "{slip}" differs from "{usual}" only in letter case '
                    "or separators. Spell the two alike, or more differently."
                )
            log(f'The label "{slip}" in {file} is read as "{usual}".')
            meant[slip] = usual
    return [meant.get(name, name) for name in names]


def _as_number(name: str) -> str:
    text = normalize("NFKC", name)
    if "e" in text.lower():
        return f"{Decimal(text).normalize():f}"
    return re.sub(r"[.,]0+$", "", text)
