"""Finding a class by its name, however a person, a table or a text model writes it."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from unicodedata import normalize

from rapidfuzz import fuzz, process

from mmpretrain_ipe.errors import UserError

# Word processors curl quotes, lengthen hyphens and leave invisible characters.
_TYPOGRAPHY = str.maketrans(
    "‐‑‒–—−‘’“”", "------''\"\"", "\u00ad\u200b\u200e\u200f\u2060\ufe0f\ufeff"
)
# Punctuation separates only between words. In "HER2-", "-20C", ".22" and "1.5" it is part of one.
_SEPARATOR = re.compile(
    r"(?<=\w)(?:-+| -+ | ?/ ?|[.,] )(?=\w)|(?<=[^\W\d])[.,](?=\w|$)|(?<=\w)[.,](?=[^\W\d])"
)


def name_key(text: str) -> str:
    """Spell a name without its letter case and choice of separators: ``Red_Fox`` as ``red fox``.

    Signs, symbols and accents stay.
    """
    spaced = " ".join(_caseless(text).replace("_", " ").split())
    return _SEPARATOR.sub(" ", spaced).strip()


def _one_form(text: str) -> str:
    return normalize("NFKC", text).translate(_TYPOGRAPHY).strip()


def _caseless(text: str) -> str:
    return _one_form(text).casefold()


def _joined(text: str) -> str:
    """Drop the spaces, except between digits, and the zeros that spreadsheets add or strip."""
    key = re.sub(r"(?<!\d) | (?!\d)", "", name_key(text))
    return re.sub(r"^(-?)0*(\d+)(?:\.0+)?$", r"\1\2", key)


# From strict to loose. The first spelling under which anything matches decides.
_SPELLINGS: tuple[Callable[[str], str], ...] = (str, _one_form, _caseless, name_key, _joined)


class ClassIndex:
    """A model's classes, for look-up by name.

    An exact name wins. After it, Unicode form, letter case and separators are overlooked in turn.
    Signs, symbols and accents always count.

    Args:
        classes: The names, or a mapping from each to its other names. A name that several classes
            share is a group.

    Attributes:
        classes: The names, in the order given.
        other_names: For every class, the list of its other names.
    """

    def __init__(self, classes: Sequence[str] | Mapping[str, Sequence[str]]) -> None:
        self.classes = tuple(classes)
        self.other_names: dict[str, list[str]] = {name: [] for name in self.classes}
        if isinstance(classes, Mapping):
            for name, others in classes.items():
                listed = [others] if isinstance(others, str) else others or ()
                self.other_names[name] = list(dict.fromkeys(map(str, listed)))
        self._owners = self._find_owners()
        self._indexes: dict[Callable[[str], str], dict[str, list[str]]] = {}

    def __contains__(self, text: str) -> bool:
        """Whether ``text`` fits any class, be it in a tie."""
        return bool(self._matches(text))

    def find(self, text: str) -> str | None:
        """Give the one class that ``text`` names, or ``None`` if it is blank or unknown.

        Raises:
            UserError: If it fits several classes equally well, as a group's name does.
        """
        if text in self.other_names:
            return text
        names = self._matches(text)
        found = [name for name in names if name in self.other_names] or self._classes_of(names)
        if len(found) > 1:
            raise _tie(text, found)
        return found[0] if found else None

    def members(self, text: str) -> tuple[str, ...]:
        """Give the classes that a class name, another name or a group stands for, or ``()``.

        Raises:
            UserError: If it fits several of these equally well.
        """
        names = self._matches(text)
        if len({self._owners[name] for name in names}) > 1:
            raise _tie(text, names)
        return self._classes_of(names)

    def closest(self, text: str, n: int = 3) -> list[str]:
        """List the ``n`` classes with a name most like ``text``, to suggest in a message."""
        near = process.extract(name_key(text), self._keys, scorer=fuzz.WRatio, limit=None)
        ranked = (owner for _, _, name in near for owner in self._owners[name])
        return list(dict.fromkeys(ranked))[:n]

    @cached_property
    def _keys(self) -> dict[str, str]:
        return {name: name_key(name) for name in self._owners}

    def _find_owners(self) -> dict[str, tuple[str, ...]]:
        """Map every name, a class's own or another, to the classes that bear it."""
        sharing = defaultdict(list)
        for name, others in self.other_names.items():
            for other in others:
                sharing[group_key(other)].append(name)
        if not sharing:
            return {name: (name,) for name in self.classes}
        owners = {
            name: tuple(dict.fromkeys([name, *sharing.get(group_key(name), ())]))
            for name in self.classes
        }
        namesakes = {group_key(name): members for name, members in owners.items()}
        groups = {key: tuple(dict.fromkeys(members)) for key, members in sharing.items()}
        groups |= namesakes
        for others in self.other_names.values():
            for other in others:
                owners.setdefault(other, groups[group_key(other)])
        return owners

    def _matches(self, text: str) -> list[str]:
        """List the names that equal ``text`` under the strictest spelling under which any does."""
        for spell in _SPELLINGS:
            if spell not in self._indexes:
                index = defaultdict(list)
                for name in self._owners:
                    index[spell(name)].append(name)
                self._indexes[spell] = index
            if (key := spell(text)).strip() and key in self._indexes[spell]:
                return self._indexes[spell][key]
        return []

    def _classes_of(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(owner for name in names for owner in self._owners[name]))


def group_key(name: str) -> str:
    """Spell a name so that "Leek" and "leek" are one, while "A" and "a" can be two letters."""
    return name_key(name) if len(name) > 2 else _one_form(name)


def _tie(text: str, names: Sequence[str]) -> UserError:
    listed = " or ".join(f'"{name}"' for name in names[:5])
    rest = f" or {len(names) - 5:,} more" if len(names) > 5 else ""
    return UserError(f'"{text}" could be {listed}{rest}. Write the one that you mean exactly.')
