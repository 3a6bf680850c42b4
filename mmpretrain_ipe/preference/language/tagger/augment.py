"""Varying the marked sentences, so that the tagger learns their wishes and not their words."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from random import Random

from mmpretrain_ipe.preference.language.direction import augment as directions
from mmpretrain_ipe.preference.language.examples import Example
from mmpretrain_ipe.preference.language.numbers import find_numbers
from mmpretrain_ipe.preference.language.sentence import STAND_INS
from mmpretrain_ipe.preference.language.spelling import plural
from mmpretrain_ipe.preference.language.tagger.facts import CLASS_RATES, PARTS, Fact
from mmpretrain_ipe.preference.language.tagger.markup import (
    NAME,
    NUMBER,
    Marked,
    from_example,
    parse_line,
    strip_marks,
)
from mmpretrain_ipe.preference.language.wordlists import entries, lines

# For each marked sentence: how many come from frames, from the direction corpus, and from joining.
_FRAMED, _NAMING, _DIRECTING, _JOINED = 0.5, 0.25, 0.15, 0.15
_BASIC_REPEATS = 6
_SHORT = 110
_JOINTS = (". ", ". ", ". Also, ", ", and ", ", and ", "; ", "; ", ", but ", " and ", ", ", " - ")
_ASIDES = (". ", ". ", ", ", "; ", " - ")
_CHOICE = re.compile(r"(?<!\\)\(((?:[^()\\]|\\[()])*)\)")
_SLOT = re.compile(r"\$([A-Za-z]+)")
_LETTER = re.compile(r"(?<=[\[«])([a-hw-z]\d*)(?= )")
_MARKED = re.compile(r"(\[[^\]]*\]|«[^»]*»|\{\w+ )")
_HIGH = ("three quarters", "two thirds", "four fifths", "nine tenths", "half")
_LOW = ("a tenth", "a fifth", "a quarter", "a third", "half", "one twentieth")
_FACTORS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 1.5, 2.5)
_SPELLED: dict[float, str]
_SPELLED = {2: "two", 3: "three", 4: "four", 5: "five", 10: "ten", 20: "twenty", 50: "fifty"}


def draw_epoch(
    corpus: Sequence[Marked], examples: Sequence[Example], size: int, random: Random
) -> list[Marked]:
    """Draw one epoch: a variation of each marked sentence, and others in proportion to ``size``."""
    drawn = [*corpus, *(from_frame(random) for _ in range(int(_FRAMED * size)))]
    naming = [example for example in examples if "[" in example.marked]
    directing = [example for example in examples if "[" not in example.marked]
    for pool, share in ((naming, _NAMING), (directing, _DIRECTING)):
        drawn += map(from_example, random.sample(pool, min(int(share * size), len(pool))))
    names = sorted({match[2] for marked in corpus for match in NAME.finditer(marked.text)})
    drawn = [_define(_widen(_reword(marked, random), random), random) for marked in drawn]
    drawn = [_rename(marked, names, random) for marked in drawn]
    short = [m for m in drawn if len(m.text) < _SHORT and m.facts and not m.unknown]
    for _ in range(int(_JOINED * size)):
        joined = random.choice(short)
        for _ in range(random.choices((1, 2), (6, 1))[0]):
            joined = _join(joined, random.choice(short), _JOINTS, random)
        drawn.append(joined)
    chatter = [marked for marked in corpus if not marked.facts and not marked.unknown]
    return [_roughen(_add_aside(marked, chatter, names, random), random) for marked in drawn]


def from_frame(random: Random) -> Marked:
    """Fill one of the frames."""
    reading, frame = random.choice(_frames())
    return parse_line(reading, _fill(frame, random))


@cache
def _frames() -> list[tuple[str, str]]:
    listed = lines("rule_frames") + lines("basic_frames") * _BASIC_REPEATS
    pairs = [line.partition("\t")[::2] for line in listed if "\t" in line]
    return [pair for pair in pairs for _ in range(1 + ("$mistake" in pair[1]))]


@cache
def _slots() -> dict[str, str]:
    return dict(line[1:].split(" = ", 1) for line in lines("rule_frames") if line[0] == "$")


def _fill(frame: str, random: Random) -> str:
    def expand(text: str) -> str:
        while _CHOICE.search(text):
            text = _CHOICE.sub(lambda match: random.choice(match[1].split("|")), text)
        return _SLOT.sub(lambda match: expand(_slots()[match[1]]), text)

    return re.sub(r" (?=[,:;}])", "", " ".join(expand(frame).replace("\\", "").split()))


@cache
def _swaps() -> tuple[re.Pattern[str], dict[str, list[str]]]:
    others = {phrase: line.split(", ") for line in lines("swaps") for phrase in line.split(", ")}
    phrases = "|".join(sorted(others, key=len, reverse=True))
    return re.compile(rf"\b(?:{phrases})\b", re.IGNORECASE), others


def _unmarked(text: str, change: Callable[[str], str]) -> str:
    """Change the text outside the marks."""
    return "".join(p if at % 2 else change(p) for at, p in enumerate(_MARKED.split(text)))


def _reword(marked: Marked, random: Random) -> Marked:
    """Swap phrases for others of the same sense, and numbers for others of the same kind."""
    pattern, others = _swaps()

    def swap(match: re.Match[str]) -> str:
        return random.choice(others[match[0].lower()]) if random.random() < 0.3 else match[0]

    def renumber(match: re.Match[str]) -> str:
        whole = marked.text.count(f"«{match[1]} ") == 1 and re.fullmatch(
            r"[\d.]+(?:%|x| times)?|\w+ (?:percent|times)", match[2]
        )
        return f"«{match[1]} {_other_number(match[2], random)}»" if whole else match[0]

    text = NUMBER.sub(renumber, _unmarked(marked.text, lambda part: pattern.sub(swap, part)))
    return replace(marked, text=text)


def _other_number(typed: str, random: Random) -> str:
    numbers = find_numbers(typed)
    if not numbers or (number := numbers[0]).form == "fraction" or number.value in (0, 1):
        return typed
    if number.form == "rate":
        high = number.value > 0.5
        usual = random.randint(70, 99) if high else random.choice((1, 1, 2, 3, 4, 5, 8, 10, 15, 20))
        percent = random.choices((usual, random.randint(25, 70)), (7, 1))[0]
        ways = (f"{percent}%", f"{percent / 100:g}", random.choice(_HIGH if high else _LOW))
        return random.choices(ways, (16, 2, 1))[0]
    if number.form == "count" and number.value >= 50:
        return typed
    factor = random.choice(_FACTORS)
    count = _SPELLED.get(factor, f"{factor:g}") if random.random() < 0.4 else f"{factor:g}"
    if number.form == "count":
        return count
    return random.choices((f"{count} times", f"{factor:g}x", "twice", "tenfold"), (12, 5, 2, 1))[0]


def _widen(marked: Marked, random: Random) -> Marked:
    """Now and then put a list of names in the place of one."""
    mentions = list(NAME.finditer(marked.text))
    if not mentions or random.random() > 0.1:
        return marked
    mention = random.choice(mentions)
    letter, name = mention.groups()
    about = {fact for fact in marked.facts if letter in fact[1:]}
    numbers = {fact.subject for fact in about if fact.label == "first"}
    labels = {fact.label for fact in marked.facts if fact in about or fact.subject in numbers}
    if (
        sum(other[1] == letter for other in mentions) > 1
        or labels & {"share", "each", "pooled", "whole", "define", "confusion", "equal"}
        or any(fact.label == "except" for fact in marked.facts)
        or not (name.endswith("s") or re.match(r"[,.;]|$", marked.text[mention.end() :]))
    ):
        return marked
    letters = [letter, *(f"{letter}9{n}" for n in range(random.choices((1, 2, 3), (6, 3, 1))[0]))]
    facts = set(marked.facts) | {
        Fact(fact.label, *(new if key == letter else key for key in fact[1:]))
        for fact in about
        for new in letters
    }
    if "merge" in labels:
        facts |= {Fact("merge", a, b) for a in letters for b in letters if a != b}
    *others, last = (f"[{new} {name if new == letter else 'cats'}]" for new in letters)
    is_rate = not labels.isdisjoint(CLASS_RATES)
    text = ", ".join(others) + random.choice((" and ", " and " if is_rate else " or ")) + last
    if is_rate and random.random() < 0.4:
        text += random.choice((" combined", " together", " taken together", " (pooled)"))
        facts |= {Fact("pooled", number) for number in numbers}
    levels = {new: marked.levels[letter] for new in letters if letter in marked.levels}
    text = marked.text[: mention.start()] + text + marked.text[mention.end() :]
    return Marked(text, frozenset(facts), marked.levels | levels, marked.unknown)


def _define(marked: Marked, random: Random) -> Marked:
    """Now and then make a name a group, whose members follow it or are listed beforehand."""
    mentions = list(NAME.finditer(marked.text))
    if not mentions or random.random() > 0.04 or any(f.label == "define" for f in marked.facts):
        return marked
    mention = random.choice(mentions)
    letter, text = mention[1], marked.text
    members = [f"{letter}8{n}" for n in range(random.choice((2, 2, 3, 3, 4)))]
    *others, last = (f"[{member} {random.choice(('cat', 'cats'))}]" for member in members)
    listed = ", ".join(others) + random.choice((" and ", " and ", ", ", " or ")) + last
    if random.random() < 0.5:
        aside = _fill("$members", random).replace("LIST", listed)
        text = f"{text[: mention.end()]} {aside}{text[mention.end() :]}"
    else:
        definition = _fill("$definition", random).replace("LIST", listed)
        text = f"{definition.replace('GROUP', mention[0])}. {text}"
    facts = marked.facts | {Fact("define", letter, member) for member in members}
    return replace(marked, text=text, facts=facts)


def _rename(marked: Marked, names: Sequence[str], random: Random) -> Marked:
    """Put other names, or the stand-ins that a reader uses, in the place of the classes."""
    chosen: dict[str, str | None] = {}
    stand_ins = random.sample(STAND_INS, len(STAND_INS))
    keep_all = random.random() < 0.3

    def rename(match: re.Match[str]) -> str:
        letter, name = match.groups()
        if letter not in chosen:
            is_blank = re.fullmatch("(?:cat|dog|hen|eel|owl|bat)s?", name)
            ways = (
                None,
                stand_ins.pop() if stand_ins else STAND_INS[0],
                random.choice(names or STAND_INS),
                random.choice(entries(random.choice(("groups", "synonyms", "names")))),
            )
            weights = (0, 3, 5, 3) if is_blank else (1, 0, 0, 0) if keep_all else (3, 3, 3, 2)
            chosen[letter] = random.choices(ways, weights)[0]
        new = chosen[letter] or name
        if name.endswith("s") and random.random() < 0.1:
            return f"[{letter} {new}] {_fill('$items', random)}"
        return f"[{letter} {plural(new) if name.endswith('s') else new}]"

    return replace(marked, text=NAME.sub(rename, marked.text))


def _join(first: Marked, second: Marked, joints: Sequence[str], random: Random) -> Marked:
    """Make one text of two. Mostly the second speaks of other classes, and else shares one."""
    suffix = f"0{len(first.text)}"
    renamed = {letter: letter + suffix for letter in _LETTER.findall(second.text)}
    text = _LETTER.sub(lambda match: renamed[match[0]], second.text)
    mine, theirs = NAME.search(first.text), NAME.search(second.text)
    has_numbers = "«" in first.text and "«" in second.text
    if mine and theirs and has_numbers and random.random() < 0.3:
        text = re.sub(rf"\[{renamed[theirs[1]]} [^\]]+\]", lambda _: mine[0], text)
        renamed[theirs[1]] = mine[1]
    facts = {Fact(f.label, *(renamed.get(key, key) for key in f[1:])) for f in second.facts}
    if sum(Fact(part) in first.facts | facts for part in PARTS[2:]) > 1:
        return first
    levels = {renamed[letter]: level for letter, level in second.levels.items()}
    text = re.sub(r"[.!?]+(}?)$", r"\1", first.text) + random.choice(joints) + text
    return Marked(text, first.facts | facts, first.levels | levels, first.unknown | second.unknown)


def _add_aside(
    marked: Marked, chatter: Sequence[Marked], names: Sequence[str], random: Random
) -> Marked:
    """Now and then add a clause that is no wish, cannot be honoured, or is about a group."""
    frames = ("", "$background", "{no $cannot}", "{groups $groups}")
    frame = random.choices(frames, (85, 10, 3, 2))[0]
    if not frame or len(marked.text) > 1.5 * _SHORT:
        return marked
    aside = parse_line("-", _fill(frame, random))
    if chatter and not aside.facts and random.random() < 0.6:
        aside = random.choice(chatter)
    aside = _rename(aside, names, random)
    first, second = random.sample((marked, aside), 2)
    return _join(first, second, _JOINTS if aside.facts else _ASIDES, random)


def _roughen(marked: Marked, random: Random) -> Marked:
    """Add what real requests come with: small talk, typos and loose punctuation."""
    text = marked.text
    if random.random() < 0.4 and not strip_marks(text)[0].endswith(("?", "!", ".")):
        text += "."
    elif random.random() < 0.4:
        text = text.removesuffix(".")
    if random.random() < 0.05:
        text = f"{directions.pick(random.choice(('opening', 'background')), random)} {text}"
    if random.random() < 0.03:
        text = f"{text.rstrip('.')}. {directions.pick('closing', random)}"
    if random.random() < 0.1:
        text = text.replace("'", random.choice(("", "’")))
    if random.random() < 0.06:
        text = _unmarked(text, lambda part: directions.with_typos(part, random))
    return replace(marked, text=text)
