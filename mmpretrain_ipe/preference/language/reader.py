"""Reading a text: the views of the two networks, checked and joined into a ``Preference``."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

import torch

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language import Classes
from mmpretrain_ipe.preference.language.choice import choose_wishes
from mmpretrain_ipe.preference.language.comparisons import Comparison, class_weights
from mmpretrain_ipe.preference.language.direction.reading import Direction, read_direction
from mmpretrain_ipe.preference.language.examples import MAX_CHARACTERS, PLAIN_LEVEL, SIDES
from mmpretrain_ipe.preference.language.names import ClassNames
from mmpretrain_ipe.preference.language.refusals import KINDS_OF_WISH, advice, quote, unknown_name
from mmpretrain_ipe.preference.language.sentence import (
    Sentence,
    find_names,
    passages,
    split_words,
)
from mmpretrain_ipe.preference.language.tagger.facts import Fact
from mmpretrain_ipe.preference.language.tagger.tagging import CLASS_FACTORS, Tags, tag
from mmpretrain_ipe.preference.language.weights import Weights, build_networks, load_weights
from mmpretrain_ipe.preference.language.wishes import UnknownNameError, Wish
from mmpretrain_ipe.preference.preference import Preference, Vector
from mmpretrain_ipe.preference.rules import Rule

MAX_TOKENS = 500
# Beside a wish about a group, a doubtful name that no class matches is just a word.
_SURE_NAME = 0.9
_SURE_GROUPS = 0.7


class Reader:
    """Turns sentences into preferences.

    The tagger finds the wishes about named classes and the rules. The direction network says
    whether frequent, mid-sized or rare classes are favoured.
    """

    def __init__(self, weights: Weights) -> None:
        self._card = weights.card
        self._direction, self._tagger = build_networks(weights)
        self._dictionary = self._tagger.tokenizer.get_vocab()
        self._names = lru_cache(maxsize=8)(self._index)

    def _index(self, classes: tuple[tuple[str, tuple[str, ...]], ...]) -> ClassNames:
        return ClassNames(dict(classes), self._card.encoder, self._dictionary)

    def read(self, text: str, classes: Classes = ()) -> Preference:
        """Read a wish, or raise ``PreferenceError`` with the cause and a wording that works."""
        names = self._names(_hashable(classes))
        parts = self._split(text, names)
        # The caller may be inside a training step's autocast, which would change the reading.
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            # Of a long text, the start is enough to tell the language.
            whole = read_direction(self._direction, parts[0].shown)
            if whole.intent == "foreign":
                raise _foreign(text)
            tags = tag(self._tagger, parts, names, whole)
            _weigh_doubts(tags, whole)
            try:
                wishes = choose_wishes(tags, tuple(names.classes))
            except UnknownNameError as error:
                raise unknown_name(str(error), names) from None
            side, vector = self._groups(text, tags, wishes, whole, len(parts) > 1)
        rules = [wish for wish in wishes if isinstance(wish, Rule)]
        kinds = {rule.kind for rule in rules}
        # Beside a cost or a share each image counts once, unless the rules say otherwise.
        if side == "balanced" and kinds & {"cost", "share"} and "maximise" not in kinds:
            rules.append(Rule("maximise", value="balanced"))
        weights = class_weights([wish for wish in wishes if isinstance(wish, Comparison)])
        for rule in rules:
            if rule.kind == "recall" and len(rule.classes) == 1:
                weights.setdefault(rule.classes[0], CLASS_FACTORS[PLAIN_LEVEL - 1])
        return Preference(vector, weights, text=text, rules=rules)

    def _split(self, text: str, names: ClassNames) -> list[Sentence]:
        """Split a text into passages that the tagger can take in, or refuse it as a whole."""
        if len(text) > MAX_CHARACTERS:
            raise PreferenceError(
                f"the preference has {len(text):,} characters and the limit is "
                f"{MAX_CHARACTERS:,}. Leave out what is no wish."
            )
        parts = [
            split_words(part, find_names(part, names, self._dictionary)) for part in passages(text)
        ]
        if not (parts := [part for part in parts if part.words]):
            raise PreferenceError(f"the preference has no words. {KINDS_OF_WISH}")
        words = [word for part in parts for word in part.words]
        if any(w.number for w in words) and all(w.number or w.spelled for w in words):
            raise PreferenceError(
                f"{quote(text)} does not say what its number is. {advice(['recall'])}"
            )
        shown = " ".join(part.shown for part in parts)
        if not self._card.multilingual and _in_other_script(shown):
            raise _foreign(text)
        if (length := self._direction.tokenize([shown])["input_ids"].shape[1]) > MAX_TOKENS:
            raise PreferenceError(
                f"the preference has {length} tokens and the limit is {MAX_TOKENS}. "
                "Leave out what is no wish."
            )
        return parts

    def _groups(
        self, text: str, tags: Tags, wishes: Sequence[Wish], whole: Direction, is_long: bool
    ) -> tuple[str | None, Vector]:
        """Give the side that is favoured, or ``balanced`` or ``None``, and its vector."""
        chance = tags.chances.get(Fact("groups"), 0.0)
        # The direction network has seen neither rules nor long texts, so it gets its clause alone.
        if is_long or any(w.kind != "maximise" if isinstance(w, Rule) else w.exact for w in wishes):
            if tags.group_words:
                whole = read_direction(self._direction, ". ".join(tags.group_words))
        elif any(isinstance(wish, Comparison) for wish in wishes):
            chance = _mean_odds(chance, whole.about_groups)
        elif not wishes:
            # A wish about a name or a rate that the tagger has missed must not pass for this kind.
            has_rate = any(number.form == "rate" for number in tags.numbers.values())
            is_named = any(name.chance > 0.5 for name in tags.names.values())
            least = 0.7 if has_rate else 0.3 if is_named else 0.03 * (whole.about_groups < 0.95)
            chance = float(chance >= least)
        if not wishes and (chance < 0.5 or whole.intent in ("none", "refuse")):
            raise PreferenceError(
                f"{quote(text)} does not say which classes matter. {KINDS_OF_WISH}"
            )
        if chance < 1 - _SURE_GROUPS:
            return None, self._card.targets["balanced"]
        clause = tags.clauses.get(Fact("groups"), text) if wishes or is_long else text
        side = whole.side(clause, named=bool(wishes))
        if side not in SIDES:
            is_asked = chance > 0.5 and whole.intent == "balanced"
            return side if is_asked else None, self._card.targets["balanced"]
        if chance < _SURE_GROUPS:
            raise PreferenceError(f"unsure what {quote(clause)} asks for. {advice(['groups'])}")
        return side, _stated_vector(tags, side) or whole.vectors[side]


def load_reader(path: Path) -> Reader:
    """Load a reader's file, once for each version of the file."""
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


@cache
def _load(path: Path, _modified: int) -> Reader:
    return Reader(load_weights(path))


def _hashable(classes: Classes) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(classes, Mapping):
        return tuple((str(name), ()) for name in classes)
    return tuple(
        (str(name), (others,) if isinstance(others, str) else tuple(map(str, others or ())))
        for name, others in classes.items()
    )


def _weigh_doubts(tags: Tags, whole: Direction) -> None:
    """Discount the facts that rest on a word which is probably no name."""
    about_groups = min(tags.chances.get(Fact("groups"), 0), whole.about_groups) > 0.5
    for fact in list(tags.chances):
        for name in (tags.names[key] for key in set(fact[1:]) & tags.names.keys()):
            if name.classes:
                continue
            # "Rare diseases such as melanoma" illustrates the group, and asks nothing of melanoma.
            is_word = about_groups and (name.is_example or name.chance < _SURE_NAME)
            tags.chances[fact] *= 0 if is_word else min(1, 2 * name.chance)


def _mean_odds(first: float, second: float) -> float:
    yes, no = math.sqrt(max(first, 1e-3) * second), math.sqrt(max(1 - first, 1e-3) * (1 - second))
    return yes / (yes + no)


def _stated_vector(tags: Tags, side: str) -> Vector | None:
    """Give the exact vector of "rare classes count three times as much", if there is one."""
    stated = [
        number.value
        for key, number in tags.numbers.items()
        if tags.chances.get(Fact("ratio", key), 0) > 0.5 and number.form == "times"
    ]
    if len(stated) != 1 or not stated[0]:
        return None
    ratio = max(stated[0], 1 / stated[0])
    vectors = {"head": (ratio, ratio**0.5, 1), "medium": (1, ratio, 1)}
    return vectors.get(side, (1, ratio**0.5, ratio))


def _foreign(text: str) -> PreferenceError:
    return PreferenceError(f"this reader knows only English, and cannot read {quote(text)}.")


def _in_other_script(text: str) -> bool:
    """Whether the text has a word in letters other than Latin. A lone τ or μ is still English."""
    other = "".join(
        "x" if c.isalpha() and "LATIN" not in unicodedata.name(c, "") else " " for c in text
    )
    return bool(re.search("xx", other))
