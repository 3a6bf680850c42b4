"""Reducing a name to a form in which case, separators and plurals make no difference."""

import re
import unicodedata

from mmpretrain_ipe.utils.class_names import name_key

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)")
_POSSESSIVE = re.compile(r"['’]s\b", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLURAL_ENDINGS = [
    (re.compile(f"{plural}$"), singular)
    for plural, singular in (
        ("(?<=[^s ])s", ""),
        ("(?<=[sxzo])es", ""),
        ("(?<=[cs]h)es", ""),
        ("ies", "y"),
        ("(?<=[alo])ves", "f"),
        ("(?<=i)ves", "fe"),
        ("(?<=[so])ses", "sis"),
        ("(?<=..[cgltv])i", "us"),
        ("(?<=..)ae", "a"),
        ("(?<=..[^aeiou]i)a", "um"),
        ("(?<!ra)men", "man"),
        ("mice", "mouse"),
        (r"\b(?:wood)?lice", "louse"),
        ("geese", "goose"),
        ("feet", "foot"),
        ("teeth", "tooth"),
        ("children", "child"),
        ("oxen", "ox"),
        ("people", "person"),
    )
]
_DERIVED = re.compile(r"(.{3,}?)(?:ed|ing|ive|ous|y|age|ic)s?")
_ANY_PLURAL = re.compile("|".join(pattern.pattern for pattern, _ in _PLURAL_ENDINGS))


def plain(name: str) -> str:
    """Write a name as lower-case words: ``Oak_Tree`` and ``oakTree`` give ``oak tree``.

    Signs, symbols and accents stay.
    """
    key = name_key(_WORD_BREAK.sub(" ", _POSSESSIVE.sub("s", name)))
    return re.sub(r"(?<!\S)0+(?=\d+(?!\S))", "", key)


def unaccented(name: str) -> str:
    """Write a name as it is typed on an English keyboard."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", name))


def stems(name: str) -> list[str]:
    """List the nouns that an adjective could come from: ``cracked`` gives ``crack``."""
    if not (match := _DERIVED.fullmatch(name)):
        return []
    return [match[1], f"{match[1]}e", *([match[1][:-1]] if match[1][-1] == match[1][-2] else [])]


def plural(name: str) -> str:
    """Give a name's regular plural."""
    if not name[-1].islower() or name.endswith("s"):
        return name
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(x|ch|sh)$", r"\1e", name)) + "s"


def forms(name: str) -> list[str]:
    """List a plain name, followed by each singular of which it could be the plural."""
    noun, of, rest = name.partition(" of ")
    if not _ANY_PLURAL.search(noun):
        return [name]
    singulars = (end.sub(one, noun) for end, one in _PLURAL_ENDINGS if end.search(noun))
    return [name, *(singular + of + rest for singular in singulars)]
