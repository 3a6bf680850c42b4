"""Labelled sentences for training a reader."""

import re
from dataclasses import dataclass
from pathlib import Path

from mmpretrain_ipe.errors import UserError

CORPUS = Path(__file__).with_name("corpus")
MAX_CHARACTERS = 2000
SIDES = ("head", "medium", "tail")
INTENTS = (*SIDES, "balanced", "none", "refuse", "foreign")
TAGS = ("up", "down", "neutral")
ROLES = (*SIDES, "class", "other")
LEVELS = (1, 2, 3, 4, 5)
PLAIN_LEVEL = 3
MARKED_NAME = re.compile(r"\[([-+=])(?:([1-5]) (?=\S))?([^\[\]]+)\]")

# Augmentation also marks the frequency phrases that it knows, as in "⟨t rare classes⟩".
_MARKED = re.compile(rf"{MARKED_NAME.pattern}|⟨([hmt]) ([^⟩]+)⟩")
_SIGNS = {"+": "up", "-": "down", "=": "neutral"}
_INITIALS = {side[0]: side for side in SIDES}
LABEL = re.compile(r"(head|medium|tail) ?([1-5])?|balanced|none|refuse", re.IGNORECASE)
_LABEL_HELP = "head1 to head5, medium1 to medium5, tail1 to tail5, balanced, none, refuse or wishes"


@dataclass(frozen=True)
class Example:
    """A sentence with its wanted reading.

    Attributes:
        marked: The sentence, with named classes in brackets: ``never miss [+5 wolves]``.
        intent: One of ``INTENTS``.
        level: How strongly one of the ``SIDES`` is favoured, from 1 to 5.
        kind: The sort of sentence, such as ``negation``.
    """

    marked: str
    intent: str
    level: int = PLAIN_LEVEL
    kind: str = "plain"

    @property
    def text(self) -> str:
        """The sentence as a user would type it."""
        return unmark(self.marked)[0]


@dataclass(frozen=True)
class Span:
    """The characters of a sentence that name a class or a frequency group.

    Attributes:
        role: ``class``, or one of ``SIDES``.
        tag: For a class, one of ``TAGS``.
        level: For a class, how strongly, from 1 to 5.
    """

    start: int
    end: int
    role: str
    tag: str = "neutral"
    level: int = PLAIN_LEVEL


def unmark(marked: str) -> tuple[str, list[Span]]:
    """Split a sentence with brackets into the text that a user would type, and its spans."""
    text, spans, done = "", [], 0
    for match in _MARKED.finditer(marked):
        sign, level, name, initial, phrase = match.groups()
        text += marked[done : match.start()]
        start, text, done = len(text), text + (name or phrase), match.end()
        if name:
            spans.append(Span(start, len(text), "class", _SIGNS[sign], int(level or PLAIN_LEVEL)))
        else:
            spans.append(Span(start, len(text), _INITIALS[initial]))
    return text + marked[done:], spans


def read_corpus() -> list[Example]:
    """Read the shipped sentences."""
    examples = []
    for path in sorted(CORPUS.glob("*.tsv")):
        # Quotes in these files belong to the sentences, which a CSV parser would not keep.
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            kind, label, text = line.split("\t")
            examples.append(parse_example(kind, label, text, f"{path}, line {number}"))
    return examples


def parse_example(kind: str, label: str, marked: str, place: str) -> Example:
    """Check a labelled sentence from the ``place`` that a message would name."""
    match = LABEL.fullmatch(label)
    if not match:
        raise UserError(f"{place}: {label[:40]!r} is not a label. Use {_LABEL_HELP}.")
    intent = (match[1] or label).casefold()
    text, spans = unmark(marked)
    if not 0 < len(text) <= MAX_CHARACTERS:
        raise UserError(f"{place}: give a sentence of 1 to {MAX_CHARACTERS} characters.")
    if re.search(r"\[[-+=]", text) or (intent == "none" and not spans):
        raise UserError(f"{place}: mark each named class as [+name], [-name] or [=name].")
    return Example(" ".join(marked.split()), intent, int(match[2] or PLAIN_LEVEL), kind)
