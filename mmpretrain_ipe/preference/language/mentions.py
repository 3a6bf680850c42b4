"""The words of a sentence that name classes, and what is wanted for each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

from torch import Tensor

from mmpretrain_ipe.preference.language.examples import ROLES, TAGS
from mmpretrain_ipe.preference.language.names import ClassNames
from mmpretrain_ipe.preference.language.network import Output
from mmpretrain_ipe.preference.language.spelling import WORD, plain

_STAND_INS = ("otter", "tractor", "melon", "beetle", "helmet", "tulip", "canoe", "heron")
_QUOTES = "\"'`‘’“”«»"
_LIST_BREAK = re.compile(r"[,;!?] ")
# Words that are too often just English to count as evidence when a class is spelled the same.
_FUNCTION_WORDS = {"a", "i", "no", "on", "up", "down", "can", "may", "other", "others", "none"}
_CONJUNCTIONS = {"and", "or", "nor", "but", "plus", "not"}
# Added to the log odds that a word names a class, if it spells one.
_SPELLED_BONUS = 2.5


@dataclass(frozen=True)
class Word:
    """A word of the sentence as the network sees it, or a stand-in for a class name.

    Attributes:
        start: Where it starts in the sentence that the network sees.
        end: Where it ends.
        typed: What the user typed.
        spelled: Whether that spells a class.
        stand_in: Whether the network sees another word in its place.
    """

    start: int
    end: int
    typed: str
    spelled: bool
    stand_in: bool


@dataclass(frozen=True)
class Mention:
    """A run of words that names a class or a group of classes.

    Attributes:
        start: Where it starts in the sentence that the network sees.
        end: Where it ends.
        typed: What the user typed.
        odds: The log odds that it is a name.
        tags: The probabilities of up, down and neutral, shape ``(3,)``.
        levels: The probabilities of the five strengths, shape ``(5,)``.
    """

    start: int
    end: int
    typed: str
    odds: float
    tags: Tensor
    levels: Tensor

    @property
    def tag(self) -> str:
        """``up``, ``down`` or ``neutral``."""
        return TAGS[int(self.tags.argmax())]


def with_stand_ins(text: str, names: ClassNames) -> tuple[str, list[Word]]:
    """Put an ordinary noun in the place of each class name that is no ordinary word.

    The network then needs no knowledge of codes, other scripts, or names such as "common tern"
    and "no helmet", which would read as part of the wish.
    """
    found, nouns = list(WORD.finditer(text)), cycle(_STAND_INS)
    seen, words, done, at = "", [], 0, 0
    while at < len(found):
        start = found[at].start()
        for last in range(min(at + 8, len(found)) - 1, at - 1, -1):
            typed = text[start : found[last].end()]
            if names.spells(typed) and (typed in names.classes or not _LIST_BREAK.search(typed)):
                spelled = True
                break
        else:
            last, typed, spelled = at, found[at][0], False
        end = start + len(typed)
        quoted = start > 0 and end < len(text) and {text[start - 1], text[end]} <= set(_QUOTES)
        ordinary = re.fullmatch(r"[A-Za-z]+|[0-9]+s?", typed) and not quoted
        stand_in = spelled and not ordinary
        shown = next(nouns) if stand_in else typed
        seen += text[done:start]
        words.append(Word(len(seen), len(seen + shown), typed, spelled, stand_in))
        seen, done, at = seen + shown, end, last + 1
    return seen + text[done:], words


def find_mentions(
    text: str, words: list[Word], offsets: Tensor, output: Output, least_odds: float
) -> Iterator[Mention]:
    """Join the words that the network takes for names into mentions.

    Args:
        text: The sentence that the network saw.
        words: Its words.
        offsets: Each token's first and last character, shape ``(T, 2)``.
        output: The network's output for this sentence, without the batch dimension.
        least_odds: The log odds from which a word that spells a class counts as a name.
    """
    current = None
    for word in words:
        inside = (offsets[:, 1] > word.start) & (offsets[:, 0] < word.end)
        if not inside.any() or (word.typed.lower() in _CONJUNCTIONS and not word.spelled):
            continue
        roles, tags, levels = (
            logits[inside].mean(0).softmax(0)
            for logits in (output.roles, output.tags, output.tag_levels)
        )
        odds = float(roles[ROLES.index("class")].logit(1e-6))
        if word.spelled and plain(word.typed) not in _FUNCTION_WORDS:
            odds += _SPELLED_BONUS * (1 + word.stand_in)
        if odds < (least_odds if word.spelled else 0):
            continue
        mention = Mention(word.start, word.end, word.typed, odds, tags, levels)
        gap = text[current.end : word.start] if current else ""
        if current and re.fullmatch(r"[-_ '’]+", gap) and current.tags @ mention.tags > 0.2:
            mention = replace(
                current,
                end=word.end,
                typed=current.typed + gap + word.typed,
                odds=max(current.odds, odds),
                tags=(current.tags + mention.tags) / 2,
            )
        elif current:
            yield current
        current = mention
    if current:
        yield current
