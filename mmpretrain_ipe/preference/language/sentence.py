"""A text as the networks see it: split into words, with plain stand-ins for names and rates."""

import re
import unicodedata
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle

from mmpretrain_ipe.preference.language.names import ClassNames
from mmpretrain_ipe.preference.language.numbers import Number, Place, find_numbers
from mmpretrain_ipe.preference.language.spelling import forms, plain

STAND_INS = ("otter", "tractor", "melon", "beetle", "helmet", "tulip", "canoe", "heron")
# A word keeps a sign that ends it, as in "HER2+". Any other symbol is a piece of its own.
_PIECE = re.compile(r"[^\W_]+(?:['’_][^\W_]+)*(?:[-+−#]+(?!\w))?|\S")
_QUOTES = set("\"'`‘’“”«»")
_LIST_BREAK = re.compile(r"[,;!?.:] ")
_CLAUSE_END = re.compile(r"[,;:!?.](?= |$)| [-–—] | (?=(?:but|and|so|because|though) )")
_FACES = re.compile("[\U0001f600-\U0001f64f\U0001f44d\U0001f642✅✔✓]")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\b[A-Z]\.) ")
_REFERS_BACK = re.compile(r"(?:\S+ ){0,7}(?:them|those|these|that one|ones|same|rest)\b", re.I)
_EXAMPLE_FOLLOWS = re.compile(r"\b(?:such as|(?<!d )like|e\.g\.|for example|for instance)\W", re.I)
# A short line with no mark at its end is an item of a list, where a long one has been wrapped.
_LIST_LINE = re.compile(r"^(.{0,58}[^\s,;:.!?])[ \t\r]*\n", re.MULTILINE)
_MOST_PIECES = 16
# In words. The tagger was trained on texts of up to about the first length.
_LONGEST_WHOLE, _LONGEST_PASSAGE = 55, 32


@dataclass(frozen=True)
class Word:
    """A word, a whole class name or a number.

    Attributes:
        typed: Its characters in the user's text.
        shown: Its characters in the text that the networks see.
        number: Its value, if it is a number.
        spelled: Whether it spells a class.
    """

    typed: Place
    shown: Place
    number: Number | None = None
    spelled: bool = False


@dataclass(frozen=True)
class Sentence:
    """A user's ``text``, the text that is ``shown`` to the networks, and the words of both."""

    text: str
    shown: str
    words: list[Word]

    def typed(self, first: int, last: int | None = None) -> str:
        """Give what the user typed for a word, or for the words from ``first`` to ``last``."""
        return self.text[self.words[first].typed[0] : self.words[last or first].typed[1]]

    def is_example(self, word: int) -> bool:
        """Tell whether a word follows "such as" or the like in its sentence."""
        before = self.text[: self.words[word].typed[0]]
        return bool(_EXAMPLE_FOLLOWS.search(_SENTENCE_END.split(before)[-1]))

    def clause(self, word: int, until: int | None = None) -> str:
        """Give the clause of a word, or the clauses from it ``until`` another, to quote."""
        start, end = self.words[word].typed[0], self.words[until or word].typed[1]
        breaks = [match.span() for match in _CLAUSE_END.finditer(self.text)]
        first = max((after for _, after in breaks if after <= start), default=0)
        last = min((before for before, _ in breaks if before >= end), default=None)
        return self.text[first:last].strip()


def printable(text: str) -> str:
    """Put single spaces for white space and control characters, and drop invisible marks."""
    kept = (c for c in text if unicodedata.category(c) != "Cf" and c != "\ufe0f")
    spaced = "".join(c if c.isprintable() else " " for c in kept)
    return unicodedata.normalize("NFC", " ".join(spaced.split()))


def passages(text: str) -> list[str]:
    """Cut a long text between sentences, so that a wish is not drowned by what surrounds it."""
    text = printable(_LIST_LINE.sub(r"\1; ", text.strip()))
    if text.count(" ") < _LONGEST_WHOLE:
        return [text]
    pieces = [
        piece
        for sentence in _SENTENCE_END.split(text)
        for piece in (
            re.split("(?<=[;,]) ", sentence) if sentence.count(" ") > _LONGEST_WHOLE else [sentence]
        )
    ]
    found = [pieces[0]]
    for piece in pieces[1:]:
        longest = _LONGEST_WHOLE if _REFERS_BACK.match(piece) else _LONGEST_PASSAGE
        if (joined := f"{found[-1]} {piece}").count(" ") < longest:
            found[-1] = joined
        else:
            found.append(piece)
    return found


def split_words(text: str, names: Mapping[Place, str] = {}) -> Sentence:
    """Split a text, given the places that spell a class and the word to show for each.

    Every rate is shown as a whole percentage, since its exact value comes from the parser.
    """
    masked = text
    for (start, end), shown in names.items():
        if shown != text[start:end]:
            masked = masked[:start] + "x" * (end - start) + masked[end:]
    numbers = {number.place: number for number in find_numbers(masked)}
    # Of "one wolf in fifty", the networks see "2% wolf".
    hidden = [n.rest for n in numbers.values() if n.rest and n.rest > n.place]
    taken = [*numbers, *(n.rest for n in numbers.values() if n.rest)]
    places = [*numbers, *hidden, *(place for place in names if not _overlaps(place, taken))]
    taken += places
    places += [
        piece.span()
        for piece in _PIECE.finditer(text)
        if (piece[0][0].isalnum() or _is_picture(piece[0])) and not _overlaps(piece.span(), taken)
    ]
    shown, words, done = "", [], 0
    for start, end in sorted(places):
        shown, done = shown + text[done:start], end
        if (start, end) in hidden:
            continue
        typed, number = text[start:end], numbers.get((start, end))
        word = names.get((start, end), STAND_INS[-1] if _is_picture(typed) else typed)
        if number and number.form == "rate":
            word = f"{100 if number.value == 1 else min(max(round(100 * number.value), 1), 99)}%"
            word = word if number.value else "0%"
        place = (len(shown), len(shown + word))
        words.append(Word((start, end), place, number, (start, end) in names))
        shown += word
    return Sentence(text, shown + text[done:], words)


def find_names(text: str, names: ClassNames, dictionary: Container[str]) -> dict[Place, str]:
    """Find the class names that a text spells, and choose the word to show for each.

    A name that is no ordinary word is shown as a plain noun. The networks then need no knowledge
    of codes, other scripts, or names such as "no helmet", which would read as part of the wish.
    """
    nouns = cycle([noun for noun in STAND_INS if noun not in text.lower()] or STAND_INS)
    found: dict[Place, str] = {}
    chosen: dict[str, str] = {}
    for start, end in _spelled(text, names):
        typed = text[start:end]
        quoted = {text[start - 1 : start], text[end : end + 1]} <= _QUOTES
        singulars = forms(plain(typed))
        is_word = typed.isascii() and typed.isalpha() and any(f in dictionary for f in singulars)
        # A capital in mid-sentence tells the class "A" from the article.
        is_letter = len(typed) == 1 and typed.isupper() and typed != "I" and start > 0
        if not quoted and not is_letter and (is_word or _is_number(typed)):
            found[start, end] = typed
            continue
        known = next((form for form in singulars if form in chosen), singulars[-1])
        chosen[known] = chosen.get(known) or next(nouns)
        found[start, end] = chosen[known] + "s" * (len(singulars) > 1 and typed.endswith("s"))
    return found


def _spelled(text: str, names: ClassNames) -> Iterator[Place]:
    """Yield the longest runs of the text that spell a class, from left to right."""
    pieces, done = [piece.span() for piece in _PIECE.finditer(text)], 0
    for at, (start, _) in enumerate(pieces):
        if start < done:
            continue
        for _, end in reversed(pieces[at : at + _MOST_PIECES]):
            typed = text[start:end]
            # Plural endings and separators can make a name somewhat longer than it is listed.
            if len(typed) > names.longest + 6 or not names.spells(typed):
                continue
            if typed in names.classes or not (_LIST_BREAK.search(typed) or typed[-1] in ".,"):
                yield start, end
                done = end
                break


def _is_number(typed: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+s?", typed))


def _is_picture(typed: str) -> bool:
    """Whether this is an emoji that may stand for a class, and so must not be passed over."""
    is_symbol = len(typed) == 1 and typed > "\u2600" and unicodedata.category(typed) == "So"
    return is_symbol and not _FACES.match(typed)


def _overlaps(place: Place, others: list[Place]) -> bool:
    return any(start < place[1] and place[0] < end for start, end in others)
