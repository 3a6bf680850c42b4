"""From whatever a user gives as a preference to a :class:`Preference`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.preference import Preference

Request = str | Path | Sequence[float] | Preference
AUTO = "auto"
_NAMED_NUMBERS = re.compile(
    r"[\s,;]+".join(rf"{group}[\s=:]+(-?[\d.]+%?)" for group in ("head", "medium", "tail")), re.I
)
_NUMBER_SEPARATORS = re.compile(r"[\s,;:()\[\]]+")


def is_auto(request: Request | None) -> bool:
    """Whether the preference is to be estimated from the unlabelled images."""
    return isinstance(request, str) and request.strip().lower() == AUTO


def read_preference(
    text: Request, classes: Sequence[str] = (), reader: str | Path | None = None
) -> Preference:
    """Read a sentence, ``head,medium,tail`` numbers, or a CSV of counts or weights by class.

    Args:
        text: The preference as a user gives it.
        classes: The class names that it may refer to.
        reader: A retrained sentence reader, in place of the shipped one.

    Raises:
        PreferenceError: If it cannot be read with confidence. The message says what would work.
    """
    if isinstance(text, Preference):
        return text
    if isinstance(text, Path) or (isinstance(text, str) and _names_a_table(text)):
        from mmpretrain_ipe.preference.weights_file import read_class_weights

        path = Path(str(text).strip()).expanduser()
        return Preference(class_weights=read_class_weights(path, classes))
    if isinstance(text, Mapping):
        raise PreferenceError("give weights by class as Preference(class_weights={name: weight}).")
    if not isinstance(text, str):
        numbers = _numbers(text) if isinstance(text, Iterable) else None
        if numbers is None:
            raise PreferenceError(
                f"{text!r} is not a preference. Give a sentence or three numbers."
            )
        return Preference(numbers)  # type: ignore[arg-type]
    if not text.strip():
        raise PreferenceError(
            'the preference is empty. Give a sentence such as "favour the rare classes", '
            "or three numbers such as 1,2,5."
        )
    if is_auto(text):
        raise PreferenceError(f'"{AUTO}" needs images: give it to the test or predict command.')
    named = _NAMED_NUMBERS.fullmatch(text.strip())
    words = named.groups() if named else _NUMBER_SEPARATORS.split(text)
    if numbers := _numbers(word.removesuffix("%") for word in words if word):
        return Preference(numbers)  # type: ignore[arg-type]
    from mmpretrain_ipe.preference.language import read_sentence

    return read_sentence(text, classes, reader)


def _numbers(values: Iterable[str | float]) -> tuple[float, ...] | None:
    try:
        return tuple(float(value) for value in values)
    except (TypeError, ValueError):
        return None


def _names_a_table(text: str) -> bool:
    # A workbook is refused as a table, with the advice to save it as CSV, and not as a sentence.
    return text.strip().lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"))
