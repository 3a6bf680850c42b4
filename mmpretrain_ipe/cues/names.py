"""Class names as text models should read them, and as people and LLMs write them back."""

import re
from collections.abc import Sequence

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.utils.class_names import ClassIndex

_CODE = re.compile(r"(.*/)?(n|class|label)?[ _-]?\d+", re.IGNORECASE)
_WORDNET_ID = re.compile(r"n\d{8}")


def in_words(classes: Sequence[str]) -> list[str]:
    """Spell class names for a text model. ImageNet's WordNet ids become their first synonyms."""
    if _is_imagenet(classes):
        from mmpretrain.datasets.categories import IMAGENET_CATEGORIES

        synonyms = dict(zip(sorted(classes), IMAGENET_CATEGORIES, strict=True))
        return [synonyms[name].split(",")[0] for name in classes]
    return [name.replace("_", " ") for name in classes]


def check_meaningful(classes: Sequence[str]) -> None:
    """Refuse classes that are numbered instead of named, since their cues would be noise."""
    codes = [name for name in in_words(classes) if _CODE.fullmatch(name)]
    handwritten_digits = sorted(classes) == list("0123456789")
    if len(codes) > len(classes) / 2 and not handwritten_digits:
        raise UserError(
            f"cues come from what class names mean, but the classes have codes such as "
            f"{codes[0]!r}. Name the classes in words, or train without cues."
        )


class NameIndex:
    """Finds a class's number by a name from an LLM or a graph file, which may have a plural s."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._index = ClassIndex(list(classes))
        self._numbers = {name: number for number, name in enumerate(classes)}

    def find(self, name: str) -> int | None:
        """Return the class's number, or ``None`` if the name fits no class, or several."""
        try:
            found = self._index.find(name) or self._index.find(re.sub("[sS]$", "", name.strip()))
        except UserError:
            return None
        return None if found is None else self._numbers[found]


def _is_imagenet(classes: Sequence[str]) -> bool:
    return (
        len(classes) == 1000
        and all(map(_WORDNET_ID.fullmatch, classes))
        and (min(classes), max(classes)) == ("n01440764", "n15075141")
    )
