"""Reducing a name to a form in which case, separators and plurals make no difference."""

import re
import unicodedata

WORD = re.compile(r"[^\s!-/:-@\[-`{-~‘’“”«»…–—≥≤，。、]+")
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
_ANY_PLURAL = re.compile("|".join(pattern.pattern for pattern, _ in _PLURAL_ENDINGS))


def plain(name: str) -> str:
    """Write a name as lower-case words: ``Oak_Tree`` and ``oakTree`` give ``oak tree``."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", _POSSESSIVE.sub("s", name)))
    words = WORD.findall(_WORD_BREAK.sub(" ", bare).casefold())
    return " ".join(re.sub(r"^0+(?=\d+$)", "", word) for word in words)


def forms(name: str) -> list[str]:
    """List a plain name, followed by each singular of which it could be the plural."""
    noun, of, rest = name.partition(" of ")
    if not _ANY_PLURAL.search(noun):
        return [name]
    singulars = (end.sub(one, noun) for end, one in _PLURAL_ENDINGS if end.search(noun))
    return [name, *(singular + of + rest for singular in singulars)]
