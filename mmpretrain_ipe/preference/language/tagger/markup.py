"""Sentences marked with their wishes, as in ``corpus/rules/``. docs/reader.md has the notation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, permutations, product

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.language.examples import (
    CORPUS,
    MARKED_NAME,
    PLAIN_LEVEL,
    Example,
)
from mmpretrain_ipe.preference.language.numbers import Place, find_numbers
from mmpretrain_ipe.preference.language.tagger import facts as vocabulary
from mmpretrain_ipe.preference.language.tagger.facts import PARTS, Fact
from mmpretrain_ipe.preference.rules import OBJECTIVES

NAME = re.compile(r"\[([a-h]\d*) ([^\[\]]+)\]")
NUMBER = re.compile(r"«([w-z]\d*) ([^«»]+)»")
_MARK = re.compile(rf"[\[«]([a-hw-z]\d*) |\{{(no|groups|{'|'.join(OBJECTIVES)}) |[\]»}}]")
_SET = r"(?:[a-h](?:\+[a-h])*|\*)(?:-[a-h])*"
_STRENGTH = r"(?:up|down)[1-5]?"
_WISH = re.compile(
    rf"(?:{'|'.join(vocabulary.CLASS_RATES)}) (?:each )?{_SET} [w-z]"
    rf"|(?:{'|'.join(vocabulary.OVERALL_RATES)}|groups) [w-z]"
    rf"|(?:confusion|weight) {_SET} {_SET} [w-z]"
    rf"|(?:cost|mixup) {_SET} {_SET} (?:[w-z]|{_STRENGTH}|free)"
    rf"|(?:above|equal|define) {_SET} {_SET}|(?:{_STRENGTH}|absent|only|merge|keep) {_SET}"
)
_OPPOSITE = {"up": "down", "down": "up", "absent": "only", "only": "absent", "keep": ""}

_NEVER = (
    r"(?:\b(?:never|no(?! (?:more|false|int))|not ever|none|zero|extinct|absent|remov\w+|mask|kill"
    r"|ban(?:ned)?|drop|switch\w*|gone|discontinued|eradicated|eliminated|retired|season|menu)\b"
    r"|n't (?:sell|stock|have|had|get|see|physically|occur|live|exist|grow|appear|carry|make))"
)
# Where the direction corpus has one of these, its labels are too coarse to say which fact holds.
_COARSE = {
    re.compile(pattern, re.IGNORECASE): labels
    for pattern, labels in {
        rf"{_NEVER}.*\[-|\[-.*{_NEVER}": ("down", "absent"),
        r"\b(?:than|over|above|below|before|ahead|trumps|compared)\b.*\[|\] [<>] \[": (
            "up",
            "down",
            "above",
        ),
    }.items()
}
_METRIC = re.compile(r"\b(?:accura|acc\b|top-1|macro|balanced|f1|per.class|average|mean\b)", re.I)
_FREQUENCY = re.compile(r"rar[ei]|common|frequen|head|tail|shot|m(?:aj|in)orit|large|small", re.I)
_STATEMENT = re.compile(r"(?:we|our|the|my|i|it|this|there)\b(?!.*(?:,|\?|need|want|should|must))")


@dataclass(frozen=True)
class Marked:
    """A sentence with its facts.

    Attributes:
        text: The sentence, as in ``catch «x 95%» of [a wolves]``.
        facts: What holds, about its letters. Every other fact is false.
        levels: A name's letter to the strength of the wish about it, from 1 to 5.
        unknown: Labels that are neither true nor false here, and are not trained on.
    """

    text: str
    facts: frozenset[Fact] = frozenset()
    levels: dict[str, int] = field(default_factory=dict)
    unknown: frozenset[str] = frozenset()


def read_rule_corpus() -> list[Marked]:
    """Read the shipped sentences that are marked with their wishes."""
    return [
        parse_line(*line.partition("\t")[::2], f"{path}, line {number}")
        for path in sorted((CORPUS / "rules").glob("*.tsv"))
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1)
    ]


def is_reading(cell: str) -> bool:
    """Tell whether a cell holds wishes, such as ``recall a x; up b``."""
    return cell == "-" or all(_WISH.fullmatch(wish.strip()) for wish in cell.split(";"))


def parse_line(reading: str, text: str, place: str = "") -> Marked:
    """Turn a reading, such as ``recall a x; up b``, and its marked sentence into facts."""
    spans = strip_marks(text)[1]
    wishes = [wish.split() for wish in reading.split(";") if reading != "-"]
    if not is_reading(reading) or set(re.findall(r"\b[a-hw-z]\b", reading)) - spans.keys():
        raise UserError(
            f"{place}: {reading[:40]!r} does not fit its sentence. Mark each letter in it, as in: "
            "recall a x,catch «x 95%» of [a wolves]"
        )
    facts, levels = {Fact(part) for part in spans if part in PARTS}, {}
    for kind, *arguments in wishes:
        strength = re.search(r"(?:up|down)([1-5])", " ".join([kind, *arguments]))
        for fact in _facts(kind.rstrip("12345"), [a.rstrip("12345") for a in arguments]):
            facts.add(fact)
            if fact.label in ("up", "down", "cost_up", "cost_down"):
                levels[fact.subject] = int(strength[1]) if strength else PLAIN_LEVEL
    facts -= {Fact("keep", letter) for letter in levels}
    return Marked(text, frozenset(facts), levels)


def strip_marks(marked: str) -> tuple[str, dict[str, list[Place]]]:
    """Give the text that a user would type, and the characters of each letter and part."""
    text, done = "", 0
    opened: list[tuple[str, int]] = []
    spans: dict[str, list[Place]] = {}
    for mark in _MARK.finditer(marked):
        text, done = text + marked[done : mark.start()], mark.end()
        if key := mark[1] or mark[2]:
            opened.append((f"maximise_{key}" if key in OBJECTIVES else key, len(text)))
        elif opened:
            key, start = opened.pop()
            spans.setdefault(key, []).append((start, len(text)))
    return text + marked[done:], spans


def _letters(names: str) -> list[str]:
    return re.findall("[a-h]", names)


def _facts(kind: str, arguments: list[str]) -> Iterator[Fact]:
    if re.fullmatch("[w-z]", arguments[-1]):
        yield from _number_facts(kind, arguments[-1], arguments[:-1])
    elif len(arguments) > 1:
        yield from _pair_facts(kind, *arguments)
    elif kind != "merge":
        # "Favour everything except leek" comes to the same as "discourage leek".
        label = _OPPOSITE[kind] if "*" in arguments[0] else kind
        yield from (Fact(label, letter) for letter in _letters(arguments[0]) if label)
    elif "*" in arguments[0]:
        yield Fact("no")
    elif len(letters := _letters(arguments[0])) == 1:
        yield Fact("whole", letters[0])
    else:
        yield from (Fact("merge", *pair) for pair in permutations(letters, 2))


def _number_facts(kind: str, number: str, sets: list[str]) -> Iterator[Fact]:
    yield Fact("ratio" if kind == "groups" else kind, number)
    if "each" in sets:
        yield Fact("each", number)
    for side, names in zip(("first", "second"), (s for s in sets if s != "each"), strict=False):
        if "*" in names:
            yield Fact(f"{side}_rest", number)
        if "+" in names and kind in vocabulary.CLASS_RATES:
            yield Fact("pooled", number)
        named, _, excepted = names.partition("-")
        yield from (Fact(side, number, letter) for letter in _letters(named))
        yield from (Fact("except", number, letter) for letter in _letters(excepted))


def _pair_facts(kind: str, first: str, second: str, strength: str = "") -> Iterator[Fact]:
    if "*" in first or "*" in second:
        raised = (strength in ("up", "")) == ("*" in second)
        label = "keep" if kind == "equal" else "up" if raised else "down"
        yield from (Fact(label, a) for a in _letters(first if "*" in second else second))
        return
    for a, b in product(_letters(first), _letters(second)):
        label = f"cost_{strength}" if strength else kind
        yield Fact(label, a, b)
        if kind in ("mixup", "equal"):
            yield Fact(label, b, a)


def from_example(example: Example, is_request: bool = False) -> Marked:
    """Mark a sentence of the direction corpus, as far as its labels go.

    One to be refused is taken for background if it reads like a statement, unless ``is_request``.
    """
    facts, levels = set(), {}
    unknown: set[str] = set()
    numbers = count()

    def mark(match: re.Match[str]) -> str:
        sign, level, name = match.groups()
        letter = f"a{next(numbers)}"
        facts.add(Fact({"+": "up", "-": "down", "=": "keep"}[sign], letter))
        if sign != "=":
            levels[letter] = int(level or PLAIN_LEVEL)
        return f"[{letter} {name}]"

    marked = re.sub(r"⟨[hmt] |[⟩{}«»]", "", example.marked)
    text = MARKED_NAME.sub(mark, marked)
    if facts:
        unknown.update(*(labels for cue, labels in _COARSE.items() if cue.search(marked)))
    if any(n.form != "count" or n.value >= 50 for n in find_numbers(NAME.sub("x", text))):
        unknown.update((*vocabulary.SINGLE, *vocabulary.LINKS) if facts else ("ratio",))
    if example.intent == "refuse":
        if is_request or not _STATEMENT.match(text.lower()):
            facts, text = {Fact("no")}, f"{{no {text}}}"
    elif example.intent != "none":
        if _METRIC.search(text) and not _FREQUENCY.search(text):
            unknown.update(PARTS[1:])
        text = text if facts else f"{{groups {text}}}"
        facts.add(Fact("groups"))
    return Marked(text, frozenset(facts), levels, frozenset(unknown))
