"""Varying the corpus, so that a reader learns what a sentence asks and not which words it has."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from random import Random
from string import ascii_lowercase

from mmpretrain_ipe.preference.language.examples import (
    INTENTS,
    LEVELS,
    MARKED_NAME,
    PLAIN_LEVEL,
    SIDES,
    Example,
)
from mmpretrain_ipe.preference.language.spelling import plural
from mmpretrain_ipe.preference.language.wordlists import entries, lines

# Sentences drawn from frames and joined from two wishes, for each sentence of the corpus.
_FRAMED, _JOINED = 0.5, 0.08
_SHORT = 70
_JOINTS = (". ", ". Also, ", ", and ", "; ", ", but ", ", plus ", " and ", ", ", ". Besides that, ")
_CHOICE = re.compile(r"\(([^()]*)\)")
_SLOT = re.compile(r"\{([^{}]+)\}")


def draw_epoch(corpus: Sequence[Example], random: Random) -> list[Example]:
    """Draw one epoch: a variation of each sentence, some from frames, and some joined in pairs."""
    examples = [_rename(_rephrase(example, random), random) for example in corpus]
    examples += [from_frame(random) for _ in range(int(_FRAMED * len(corpus)))]
    short = [e for e in examples if len(e.marked) < _SHORT and e.kind not in ("language", "mixed")]
    wishes = [e for e in short if e.intent != "refuse"]
    if naming := [e for e in short if e.intent == "none"]:
        examples += [
            _join(random.choice(wishes), random.choice(naming), random)
            for _ in range(int(_JOINED * len(corpus)))
        ]
    return [_roughen(example, random) for example in examples]


def from_frame(random: Random) -> Example:
    """Fill one of the sentence frames with frequency groups or with class names."""
    strength, frame = random.choice(_frames())
    while _CHOICE.search(frame):
        frame = _CHOICE.sub(lambda match: random.choice(match[1].split("|")), frame)
    level = int(strength) if strength.isdigit() else PLAIN_LEVEL
    if strength == "any":
        level = random.choice(LEVELS)
    roles = set(_SLOT.findall(frame)) & {"+", "-", "--"}
    if strength == "names" or (len(roles) == 1 and random.random() < 0.3):
        intent, article = "none", random.choice(("", "", "" if strength == "names" else "the "))
        fillers = {sign: article + _name_list(f"{sign}{level} ", random) for sign in "+-="}
    else:
        sides = [*random.sample(("head", "tail"), 2), "medium"]
        # Dismissing one group favours another only if they are the two ends.
        if "--" in roles or (roles != {"-"} and random.random() < 0.35):
            random.shuffle(sides)
        if roles == {"-", "--"}:
            sides = ["medium", *random.sample(("head", "tail"), 2)]
        intent = strength if strength in INTENTS else sides[0]
        noun = pick("field noun" if random.random() < 0.2 else "noun", random)
        first, second, third = (f"⟨{s[0]} {_group_phrase(s, noun, random)}⟩" for s in sides)
        fillers = {"+": first, "-": second, "--": third, "=": first, "==": second}
    text = _SLOT.sub(lambda m: fillers.get(m[1]) or pick(f"{m[1]} {level}", random), frame)
    return Example(" ".join(text.split()), intent, level, "frame" if "{" in frame else "plain")


@cache
def _frames() -> list[tuple[str, str]]:
    """List each frame once more for every few choices it offers, so that all get their turn."""
    pairs = [line.partition(" | ")[::2] for line in lines("frames")]
    return [
        (strength, frame)
        for strength, frame in pairs
        for _ in range(1 + frame.count("|") // 8 + 2 * (strength in ("any", "names")))
    ]


@cache
def _phrases() -> dict[str, list[str]]:
    slots = (line.partition(": ") for line in lines("phrases"))
    return {slot: phrases.split(" | ") for slot, _, phrases in slots}


def pick(slot: str, random: Random) -> str:
    """Choose one of a slot's phrases in the lexicon."""
    return random.choice(_phrases()[slot])


def _group_phrase(side: str, noun: str, random: Random) -> str:
    form = random.choices(("adjective", "superlative", "clause", "phrase"), (10, 2, 5, 3))[0]
    words = pick(f"{side} {form}", random)
    if form == "phrase":
        return words
    if form == "adjective" and random.random() < 0.4:
        words = random.choice(_phrases()[f"{side} {form}"][:6])
    article = random.choice(("the ", ""))
    return f"{article}{noun} {words}" if form == "clause" else f"{article}{words} {noun}"


@cache
def _known_phrase() -> re.Pattern[str]:
    """Match "rare classes" and the like, but only where no word such as "less" qualifies it."""
    phrases = _phrases()
    nouns = "|".join(phrases["noun"] + phrases["field noun"])
    wordings = "|".join(
        rf"(?P<{side}>(?:{'|'.join(phrases[f'{side} adjective'] + phrases[f'{side} superlative'])})"
        rf" (?:{nouns})|(?<=the ){word}(?![-\w]| \w))"
        for side, word in zip(SIDES, ("head", "middle", "(?:long )?tail"), strict=True)
    )
    lead = r"^|(?<=[.;:] )|(?P<lead>\b(?:the|on|for|to|over|than|about|of|from|with|as) )"
    return re.compile(rf"(?:{lead})(?:{wordings})\b", re.IGNORECASE)


def _rephrase(example: Example, random: Random) -> Example:
    """Mark "rare classes" and the like, and half the time say them in other words."""
    if example.intent not in (*SIDES, "balanced"):
        return example
    keep = random.random() < 0.5

    def reword(match: re.Match[str]) -> str:
        side, lead = next(side for side in SIDES if match[side]), match["lead"] or ""
        if example.marked.count("[", 0, match.end()) > example.marked.count("]", 0, match.end()):
            return match[0]
        phrase = match[side] if keep else _group_phrase(side, pick("noun", random), random)
        if lead.lower() == "the ":
            phrase = phrase.removeprefix("the ")
        return f"{lead}⟨{side[0]} {phrase}⟩"

    return replace(example, marked=_known_phrase().sub(reword, example.marked))


def _rename(example: Example, random: Random) -> Example:
    """Put other names in the place of the named classes."""
    if random.random() < 0.35:
        return example

    def rename(match: re.Match[str]) -> str:
        sign, level, name = match.groups()
        return _name_list(f"{sign}{level or PLAIN_LEVEL} ", random, many=name.endswith("s"))

    return replace(example, marked=MARKED_NAME.sub(rename, example.marked))


def _name_list(mark: str, random: Random, many: bool | None = None) -> str:
    many = random.random() < 0.6 if many is None else many
    names = []
    for _ in range(random.choices((1, 2, 3, 5), (40, 7, 2, 1))[0]):
        name = random.choice(entries(random.choices(("groups", "synonyms", "names"), (9, 7, 4))[0]))
        names.append(f"[{mark}{plural(name) if many else name}]")
    *others, last = names
    return ", ".join(others) + random.choice((" and ", " or ", ", ")) + last if others else last


def _join(wish: Example, naming: Example, random: Random) -> Example:
    first, second = random.sample((wish.marked, naming.marked), 2)
    return replace(wish, marked=first.rstrip(".!?") + random.choice(_JOINTS) + second)


def _roughen(example: Example, random: Random) -> Example:
    """Add what real requests come with: small talk, background, typos and loose punctuation."""
    text = example.marked
    if random.random() < 0.5 and not text.endswith(("?", "!")):
        text = text.removesuffix(".") if text.endswith(".") else f"{text}."
    if example.kind != "language":
        if random.random() < 0.12:
            text = f"{pick(random.choice(('opening', 'background')), random)} {text}"
        if random.random() < 0.06:
            text = f"{text.rstrip('.')}. {pick(random.choice(('closing', 'background')), random)}"
        if random.random() < 0.15:
            text = text.replace("'", random.choice(("", "’")))
    if random.random() < 0.1:
        text = with_typos(text, random)
    return replace(example, marked=text)


def with_typos(text: str, random: Random) -> str:
    """Misspell some of the longer words."""
    return re.sub(r"[A-Za-z]{4,}", lambda match: _typo(match[0], random), text)


def _typo(word: str, random: Random) -> str:
    if random.random() > 0.3:
        return word
    at = random.randrange(1, len(word) - 1)
    one, two = word[at], word[at + 1]
    slip = random.choice(
        (two, one, two + one, one + one + two, random.choice(ascii_lowercase) + two)
    )
    return word[:at] + slip + word[at + 2 :]
