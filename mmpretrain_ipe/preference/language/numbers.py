"""The numbers of a sentence, read exactly: "95%", "19 out of 20", "three quarters", "twice"."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

Place = tuple[int, int]
Form = Literal["rate", "fraction", "times", "count", "vague"]

_UNITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(f"zero {_UNITS} {_TEENS}".split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), start=2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6}
_PARTS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6}
_PARTS |= {"seventh": 7, "eighth": 8, "ninth": 9, "tenth": 10, "twelfth": 12, "twentieth": 20}
_PARTS |= {"fiftieth": 50, "hundredth": 100, "thousandth": 1000}
_ORDINALS = {**_PARTS, "other": 2, "second": 2}
_MULTIPLES = {"twice": 2, "double": 2, "thrice": 3, "triple": 3, "treble": 3, "quadruple": 4}
_MULTIPLES |= {"doubly": 2, "quintuple": 5, "an order of magnitude": 10}
_PER = {"ppm": 10**6, "‰": 1000, "per mille": 1000, "basis points": 10**4, "bps": 10**4}

_UNIT, _SCALE = _UNITS.replace(" ", "|"), "|".join(_SCALES)
_SMALL = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{_UNIT})\b)?|{_TEENS.replace(' ', '|')}"
_SMALL += rf"|{_UNIT}|zero)"
_DIGITS = r"(?:[1-9]\d{0,2}(?:[, ]000|,\d{3})+(?!\d)|\d+(?:[.,]\d+)?|\.\d+)"
_COUNT = (
    rf"(?:(?:(?:{_DIGITS}|{_SMALL}|a)[- ])?(?:{_SCALE})(?: (?:{_SCALE}))?(?: (?:and )?{_SMALL}\b)?"
    rf"|{_DIGITS}(?:k\b)?|{_SMALL}(?: point(?: (?:{_UNIT}|zero))+)?)(?: and a half)?"
)
_PART = "|".join(_PARTS)
_FRACTION = rf"(?:(?:{_SMALL}|an?)[- ](?:{_PART})s?|half|quarter(?= of| as))"
_PERCENT = r" ?(?:%|per ?cents?\b|pct\b|pc\b)"
_TIMES = r"(?:[- ]?(?:times|fold|x)\b| ?×)"
_OUT_OF = r"(?:out of|outta|in|of|per|from|for(?= e))(?: (?:every|each))?"
_SAMPLE = r"(?:(?:of|in|for|per) (?:every|each|any)|out of|per|(?<!\w )of|pull|given|show \w\w)"
_BETWEEN = r"(?: (?!(?:and|but|or|the|of|in|out|with|than|at|to)\b)[^\W\d][\w'’-]*){1,4}?"
_ITEM = "(?:one|image|photo|picture|frame|page|part|item|sample|scan)"
# The first pattern to claim some characters keeps them.
_PATTERNS = {
    name: re.compile(rf"(?<![\w.])(?<!\d,)(?:{pattern})(?!\w|[.,]\d)", re.IGNORECASE)
    for name, pattern in {
        "range": rf"(?<!from )(?P<a>{_DIGITS}|{_SMALL})(?:%?[-–](?=\d)| or | to )(?P<b>{_COUNT})"
        rf"(?:{_PERCENT}|{_TIMES})",
        "vague": rf"between {_COUNT}(?:{_PERCENT})? and {_COUNT}(?:{_PERCENT}|{_TIMES})"
        rf"|(?:[$€£]|(?<!\S)[-−]){_DIGITS}(?:k|%)?|{_DIGITS}e-?\d+|{_COUNT} percentage points?",
        "part_percent": rf"(?P<a>{_FRACTION}) (?:of )?(?:a|one|1){_PERCENT}",
        "percent": rf"(?P<a>{_COUNT}|a(?= per ?cent)){_PERCENT}",
        "per": rf"(?P<a>{_COUNT}) ?(?P<b>{'|'.join(_PER)})",
        "ratio": rf"(?P<a>{_COUNT})(?:(?: times?)? {_OUT_OF} |-in-|-out-of-| ?/ ?"
        rf"|(?<=\b1):(?=\d\d))(?P<b>{_COUNT})(?!{_PERCENT})",
        "once": rf"(?P<a>once|twice) (?:{_OUT_OF}|every) (?P<b>{_COUNT})",
        "split": rf"(?P<a>{_COUNT}){_BETWEEN}(?P<tail> {_OUT_OF} (?P<b>{_COUNT}))(?!{_PERCENT})",
        "reversed": rf"{_SAMPLE} (?P<b>{_COUNT}) (?:(?!\b{_COUNT}\b)[^.;!?\d§]){{1,90}}?"
        rf"(?<![\w.])(?P<a>{_COUNT})(?!{_PERCENT}|{_TIMES})",
        "every": rf"every (?P<a>{_PART}|second|other(?= {_ITEM} (?:is|has|shows|will)\b))",
        "odds": rf"(?P<a>{_COUNT})(?: ?: ?| to |-to-)(?P<b>1|one)|(?P<c>[1-9]):(?P<d>[2-9])",
        "times": rf"(?P<a>{_COUNT}){_TIMES}|[x×] ?(?P<b>{_DIGITS})",
        "multiple": "|".join(_MULTIPLES),
        "fraction": rf"{_FRACTION}|[¼-¾⅐-⅞]",
        "count": _COUNT,
    }.items()
}


@dataclass(frozen=True)
class Number:
    """A number as it was typed.

    Attributes:
        place: Its characters.
        value: What it comes to.
        form: ``rate`` ("5%", "1 in 20"), ``times`` ("twice"), ``fraction`` ("half", "0.9"), which
            can be either, ``count`` ("20"), or ``vague`` for a range, a price or a change.
        rest: The characters of a far second piece, as in "one wolf *in fifty*".
    """

    place: Place
    value: float
    form: Form
    rest: Place | None = None


def find_numbers(text: str) -> list[Number]:
    """List the numbers of a text, in order."""
    numbers = []
    for name, pattern in _PATTERNS.items():
        for number in filter(None, [_evaluate(name, match) for match in pattern.finditer(text)]):
            numbers.append(number)
            for start, end in filter(None, (number.place, number.rest)):
                text = text[:start] + "§" * (end - start) + text[end:]
    return sorted(numbers, key=lambda number: number.place)


def _evaluate(name: str, match: re.Match[str]) -> Number | None:
    """Evaluate a match of one of the patterns, unless it only looks like such a number."""
    a, b, *_ = [part for part in match.groupdict().values() if part] + [match[0]] * 2
    form: Form = "rate"
    match name:
        case "range" if " to " in match[0] and not _value(a) < _value(b) <= 5 * _value(a):
            return None
        case "range" | "vague":
            value, form = Fraction(0), "vague"
        case "percent" | "part_percent":
            value = _value(a) / 100
        case "per":
            value = _value(a) / _PER[b.lower()]
        case "every":
            value = Fraction(1, _ORDINALS[a.lower()])
        case "odds":
            value, form = _value(a) / _value(b), "times"
        case "times" | "multiple":
            value, form = _value(a), "times"
        case "fraction" | "count":
            value = _value(a)
            form = "fraction" if value < 1 or re.fullmatch(r"1\.0+", a) else "count"
        case _:
            return _ratio(name, match)
    return Number(match.span(), float(value), form)


def _ratio(name: str, match: re.Match[str]) -> Number | None:
    part, whole = _value(match["a"]), _value(match["b"])
    is_year = 1900 < whole < 2100 and whole != 2000
    if part > whole or whole < 2 or is_year or (0 < part < 1 and whole % 100):
        return None
    value = float(part / whole)
    if name == "split":
        return Number(match.span("a"), value, "rate", match.span("tail"))
    if name == "reversed":
        return Number(match.span("a"), value, "rate", match.span("b"))
    return Number(match.span(), value, "fraction" if "/" in match[0] else "rate")


def _value(typed: str) -> Fraction:
    """Evaluate digits or number words, without the rounding of floats."""
    typed = typed.lower()
    if typed in _MULTIPLES:
        return Fraction(_MULTIPLES[typed])
    if len(typed) == 1 and not typed.isascii():
        return Fraction(unicodedata.numeric(typed)).limit_denominator(10)
    if typed.endswith(" and a half"):
        return _value(typed.removesuffix(" and a half")) + Fraction(1, 2)
    whole, _, decimals = typed.partition(" point ")
    if decimals:
        return _value(whole) + Fraction("0." + "".join(str(_WORDS[w]) for w in decimals.split()))
    if re.match(r"[1-9]\d{0,2}(?:[, ]\d{3})+(?!\d)", typed):
        typed = re.sub(r"[, ](?=\d)", "", typed)
    total: Fraction | None = None
    for word in re.findall(r"[\d.]+|[a-z]+", typed.replace(",", ".")):
        if word in _SCALES or word == "k":
            total = (1 if total is None else total) * Fraction(_SCALES.get(word, 1000))
        elif word.removesuffix("s") in _PARTS:
            total = (1 if total is None else total) / Fraction(_PARTS[word.removesuffix("s")])
        elif word != "and":
            count = Fraction(1 if word in ("a", "an", "once") else _WORDS.get(word, word))
            total = count + (total or 0)
    return total or Fraction(0)
