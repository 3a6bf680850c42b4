"""The sentence reader: from a wish in plain words to a ``Preference``.

Importing this package loads neither torch nor the encoder.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmpretrain_ipe.preference.language.stored import SHIPPED, read_card
from mmpretrain_ipe.preference.preference import Preference, Vector

__all__ = ["is_canonical", "read_sentence", "scenario_readings"]

#: Class names, or a mapping from each to its other names.
Classes = Sequence[str] | Mapping[str, Sequence[str]]


def read_sentence(
    text: str,
    classes: Classes = (),
    reader: str | Path | None = None,
) -> Preference:
    """Read wishes about frequent, rare or named classes, and operating rules.

    Args:
        text: The wish, such as "rare classes first, and never miss a wolf".
        classes: The model's class names, or a mapping from each to its other names and groups.
        reader: The file of a retrained reader. The default is the shipped one.

    Raises:
        PreferenceError: If the text cannot be read with confidence.
        UserError: If the reader or its encoder cannot be loaded.
    """
    from mmpretrain_ipe.preference.language.reader import load_reader

    return load_reader(_path(reader)).read(text, classes)


def scenario_readings(reader: str | Path | None = None) -> dict[str, Vector]:
    """Map each standard scenario's name to what the reader reads from its fixed sentence.

    The readings were stored when the reader was trained, so this needs no encoder.
    """
    return {name: (h, m, t) for name, (h, m, t) in read_card(_path(reader)).readings.items()}


def is_canonical(reader: str | Path | None = None) -> bool:
    """Tell whether the reader gives canonical vectors, which a model may then correct.

    A reader trained on one model's anchors has that correction built in.
    """
    return read_card(_path(reader)).canonical


def _path(reader: str | Path | None) -> Path:
    return SHIPPED if reader is None else Path(reader).expanduser().resolve()
