"""Class names in figures, where a letter that no installed font has would become a box."""

from collections.abc import Mapping
from dataclasses import dataclass

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

_DEFAULT_FAMILY = "DejaVu Sans"
# matplotlib's own stand-ins for mathematics, and its font that has a box for every letter.
_NOT_FOR_TEXT = ("cm", "STIX", "Last Resort", "LastResort", "DejaVu Sans Display")
_LONGEST = 24


@dataclass(frozen=True)
class Lettering:
    """A short text for each label, and the font families that draw them between them."""

    texts: dict[int, str]
    families: list[str]


def letter(names: Mapping[int, str]) -> Lettering:
    """Shorten names by label and find their fonts. One that has none becomes ``class #label``."""
    texts = {label: _shorten(" ".join(name.split())) for label, name in names.items()}
    missing = {ord(character) for text in texts.values() for character in text}
    families: list[str] = []
    installed = sorted(
        font.name
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and not font.name.startswith(_NOT_FOR_TEXT)
    )
    for family in dict.fromkeys([_DEFAULT_FAMILY, *installed]):
        if not missing and families:
            break
        found = missing & get_font(findfont(FontProperties(family=[family]))).get_charmap().keys()
        if found or family == _DEFAULT_FAMILY:
            families.append(family)
            missing -= found
    for label, text in texts.items():
        if not missing.isdisjoint(map(ord, text)):
            texts[label] = f"class #{label}"
    return Lettering(texts, families)


def _shorten(name: str) -> str:
    """Cut out the middle: long names often differ only at their ends."""
    half = _LONGEST // 2
    return name if len(name) <= _LONGEST else f"{name[: half - 1]}…{name[-half:]}"
