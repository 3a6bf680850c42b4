"""Reading a sentence: the network's view of it, checked and turned into a ``Preference``."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.examples import INTENTS, MAX_CHARACTERS, SIDES
from mmpretrain_ipe.preference.language.mentions import Mention, find_mentions, with_stand_ins
from mmpretrain_ipe.preference.language.names import ClassNames
from mmpretrain_ipe.preference.language.network import Network, Output, load_network
from mmpretrain_ipe.preference.language.targets import (
    check_numbers_are_used,
    number_places,
    recall_targets,
)
from mmpretrain_ipe.preference.preference import GROUPS, Preference, Vector

MAX_TOKENS = 300
CLASS_FACTORS = (2.0, 3.0, 5.0, 15.0, 50.0)

_SURE = 0.45
_RIVAL = 0.3
_SURE_TAG = 0.55
# In log odds. Beside a wish about a group, a doubtful name that no class matches is just a word.
_SURE_NAME = 2.0
_FAINT_NAME = -4.0
_NO_NAME = re.compile(
    r"(?:every|any|some)?things?|stuff|(?:image|photo|picture|item|object)s?", re.I
)
_EXAMPLE_FOLLOWS = re.compile(r"\b(?:such as|(?<!d )like|e\.g\.|for example|for instance)\W", re.I)
_LONG = 300
_UNREAD = re.compile(
    r"\b(?:anything except|unless|as one class|the same class|but less than|too few)\b[^.,;]*", re.I
)
_TRY = 'Try "favour the rare classes", "treat all classes equally" or "never miss {}".'
_WORDING = {
    side: f'"favour the {group} classes"' for side, group in zip(SIDES, GROUPS, strict=True)
}
_WORDING |= {"balanced": '"treat all classes equally"'}


class Reader:
    """Turns sentences into preferences with a trained network."""

    def __init__(self, network: Network) -> None:
        self._network, self._card = network, network.card
        self._dictionary = network.tokenizer.get_vocab()
        self._names = lru_cache(maxsize=8)(self._index)

    def _index(self, classes: tuple[str, ...]) -> ClassNames:
        return ClassNames([str(name) for name in classes], self._card.encoder, self._dictionary)

    def read(self, text: str, classes: Sequence[str] = ()) -> Preference:
        """Read a wish, or raise ``PreferenceError`` with the cause and a wording that works."""
        advice = _TRY.format(_printable(str(next(iter(classes), "wolf"))))
        if len(text) > MAX_CHARACTERS:
            raise PreferenceError(
                f"the preference has {len(text):,} characters and the limit is "
                f"{MAX_CHARACTERS:,}. Say it in a sentence or two. {advice}"
            )
        names = self._names(tuple(classes))
        seen, words = with_stand_ins(_printable(text), names)
        if not words:
            raise PreferenceError(f"the preference has no words. {advice}")
        foreign = PreferenceError(
            f"this reader knows only English, and cannot read {_quote(text)}. {advice}"
        )
        if not self._card.multilingual and _in_other_script(seen):
            raise foreign
        offsets, output = self._run(seen, advice)
        chances = dict(zip(INTENTS, output.intent.softmax(0).tolist(), strict=True))
        intent = max(chances, key=chances.__getitem__)
        if intent == "foreign":
            raise foreign
        if intent == "refuse":
            raise PreferenceError(f"{_quote(text)} does not say which classes matter. {advice}")

        numbers = number_places(seen)
        words = [w for w in words if not any(a <= w.start < b for a, b in numbers)]
        tagged = (seen, words, offsets, output)
        mentions = list(find_mentions(*tagged, least_odds=0))
        if intent == "none" and not mentions:
            mentions = list(find_mentions(*tagged, least_odds=_FAINT_NAME))
        named = _resolve(seen, mentions, names, about_group=intent != "none")
        targets = recall_targets(seen, [(mention.start, mention.end) for mention, _ in named])
        if named:
            check_numbers_are_used(seen, [(mention.start, mention.end) for mention, _ in named])
            if part := _UNREAD.search(text):
                raise PreferenceError(f"cannot honour {_quote(part[0])}. {advice}")
        elif len(text) > _LONG and (lost := [w.typed for w in words if w.spelled]):
            raise PreferenceError(f"unsure what is asked for {_quote(lost[-1])}. {advice}")
        weights, recalls = _class_wishes(named, targets)

        if not weights and intent == "none":
            raise PreferenceError(f"{_quote(text)} names no class to favour or avoid. {advice}")
        _check_sure(text, chances, named=bool(weights))
        return Preference(self._vector(intent, output), weights, recalls, text)

    @torch.inference_mode()
    def _run(self, text: str, advice: str) -> tuple[Tensor, Output]:
        tokens = self._network.tokenize([text])
        if (length := tokens["input_ids"].shape[1]) > MAX_TOKENS:
            raise PreferenceError(
                f"the preference has {length} tokens and the limit is {MAX_TOKENS}. "
                f"Say it in a sentence or two. {advice}"
            )
        # The caller may be inside a training step's autocast, which would change the reading.
        with torch.autocast("cpu", enabled=False):
            output = self._network.heads(self._network.encode(tokens), tokens["attention_mask"])
        return tokens["offset_mapping"][0], Output(*(part[0] for part in output))

    def _vector(self, intent: str, output: Output) -> Vector:
        if intent in SIDES:
            head, medium, tail = output.log_vectors[SIDES.index(intent)].exp().tolist()
        else:
            head, medium, tail = self._card.targets["balanced"]
        return head, medium, tail


def load_reader(path: Path) -> Reader:
    """Load a reader's file, once for each version of the file."""
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


@cache
def _load(path: Path, _modified: int) -> Reader:
    return Reader(load_network(path))


def _resolve(
    text: str, mentions: list[Mention], names: ClassNames, about_group: bool
) -> list[tuple[Mention, list[str]]]:
    """Pair each mention with its classes, and refuse one that surely names a class not there."""
    resolved = [(mention, names.resolve(mention.typed)) for mention in mentions]
    lenient = about_group or any(classes for _, classes in resolved)
    for mention, classes in resolved:
        if classes or mention.tag == "neutral" or (lenient and mention.odds < _SURE_NAME):
            continue
        # "Rare diseases such as melanoma" illustrates the group, and asks nothing of that class.
        if _NO_NAME.fullmatch(mention.typed) or (
            about_group and _EXAMPLE_FOLLOWS.search(text[: mention.start].rpartition(". ")[2])
        ):
            continue
        if not names.classes:
            raise PreferenceError(
                f"{_quote(mention.typed)} reads as a class, but no class names were given. Pass "
                'the model\'s classes, or name a group, as in "favour the rare classes".'
            )
        closest = names.closest(mention.typed)
        raise PreferenceError(
            f"the model has no class {_quote(mention.typed)}. Closest: {', '.join(closest)}. "
            f'Name one of its classes, as in "never miss {closest[0]}".'
        )
    return [(mention, classes) for mention, classes in resolved if classes]


def _class_wishes(
    named: list[tuple[Mention, list[str]]], targets: dict[int, float]
) -> tuple[dict[str, float], dict[str, float]]:
    """Give each named class its factor and recall target, from the narrowest mention of it."""
    by_class: dict[str, list[int]] = {}
    for index, (_, classes) in enumerate(named):
        for name in classes:
            by_class.setdefault(name, []).append(index)
    factors = [_factor(mention, index in targets) for index, (mention, _) in enumerate(named)]
    weights, recalls = {}, {}
    for name, indices in by_class.items():
        narrowest = min(len(named[index][1]) for index in indices)
        indices = [i for i in indices if len(named[i][1]) == narrowest and factors[i] != 1]
        if len({factors[index] > 1 for index in indices}) > 1:
            raise PreferenceError(
                f'this asks for both more and less of {name}. Say either "never miss {name}" or '
                f'"fewer false alarms for {name}".'
            )
        for index in indices:
            weights[name] = factors[index]
            if index in targets:
                recalls[name] = targets[index]
    return weights, recalls


def _factor(mention: Mention, has_target: bool) -> float:
    factor = float(f"{(mention.levels @ torch.tensor(CLASS_FACTORS).log()).exp():.3g}")
    if has_target:
        return factor
    if mention.tags.max() < _SURE_TAG:
        raise PreferenceError(
            f"unsure whether you want more or less of {_quote(mention.typed)}. Say "
            f'"never miss {mention.typed}" or "fewer false alarms for {mention.typed}".'
        )
    return {"up": factor, "down": 1 / factor, "neutral": 1.0}[mention.tag]


def _check_sure(text: str, chances: dict[str, float], named: bool) -> None:
    # Beside named classes, no wish about groups and a wish for balance give the same vector.
    level = chances["balanced"] + named * chances["none"]
    readings = {side: chances[side] for side in SIDES} | {"balanced": level}
    best, second = sorted(readings, key=readings.__getitem__, reverse=True)[:2]
    if readings[best] < _SURE or min(chances["head"], chances["tail"]) > _RIVAL:
        raise PreferenceError(
            f"unsure what {_quote(text)} asks for. Say it more directly, such as "
            f"{_WORDING[best]} or {_WORDING[second]}."
        )


def _printable(text: str) -> str:
    """Put single spaces for white space and control characters, and drop invisible marks."""
    kept = (c for c in text if unicodedata.category(c) != "Cf")
    return " ".join("".join(c if c.isprintable() else " " for c in kept).split())


def _in_other_script(text: str) -> bool:
    """Whether the text has a word in letters other than Latin. A lone τ or μ is still English."""
    other = "".join(
        "x" if c.isalpha() and "LATIN" not in unicodedata.name(c, "") else " " for c in text
    )
    return bool(re.search("xx", other))


def _quote(text: str) -> str:
    text = _printable(text)
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'
