"""Finding the classes that a user's words stand for, in any model's list of names."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA
from torch import Tensor

from mmpretrain_ipe.preference.language.encoder import embed
from mmpretrain_ipe.preference.language.spelling import forms, plain
from mmpretrain_ipe.preference.language.wordlists import entries, lines

_FILLER = re.compile(
    r"^(?:(?:the|a|an|all|any|every|each|other|of|my|our|those|these|various|different|wild|real"
    r"|(?:class|label|digit|number|kind|type|sort|species|image|photo)(?:e?s)?|category|id|no) )+"
    r"|(?: (?:(?:class|label|kind|type|species|image|photo|picture|prediction|case|sighting|alert"
    r"|detection|one|cub|group)(?:e?s)?|category|categories|recall|family))+$"
)
# Only one in a thousand pairs of the lexicon's neighbours, such as wheat and rye, has this cosine.
_SAME_MEANING = 0.8
# Embedding more names than this would hold up a refusal for seconds.
_MOST_EMBEDDED = 1000


class ClassNames:
    """A model's class names, indexed for look-up.

    Args:
        classes: The names.
        encoder: The encoder that compares meanings when spelling and the lexicon fail.
        dictionary: Words that are spelled right, and so are never taken for a typo.
    """

    def __init__(self, classes: Sequence[str], encoder: str, dictionary: Container[str]) -> None:
        self.classes, self._encoder, self._dictionary = list(classes), encoder, dictionary
        self._aliases = _index((alias, name) for name in classes for alias in _aliases(name))
        self.longest = max((alias.count(" ") + 1 for alias in self._aliases), default=0)
        spelled = [
            (f, name) for a, names in self._aliases.items() for f in forms(a) for name in names
        ]
        self._forms = _index(spelled)
        self._joined = _index((form.replace(" ", ""), name) for form, name in spelled)
        self._endings = _index((end, name) for form, name in spelled for end in _endings(form))
        self._known = _index(
            (term, name)
            for form, name in spelled
            if (term := next((end for end in _endings(form) if end in _terms()), None))
        )
        self._starts = _index(
            (form[: gap.start()], name) for form, name in spelled for gap in re.finditer(" ", form)
        )
        # A refusal asks twice: whether any class is near enough, then which are nearest.
        self._cosines = lru_cache(maxsize=64)(self._compare)
        self._spellings = [*self._aliases, *(_terms() - self._aliases.keys())]

    def spelled(self, words: str) -> list[str]:
        """Give the classes that ``words`` spell, up to case, separators and plural."""
        name = plain(words)
        found = self._aliases.get(name) or _look_up(self._forms, forms(name))
        return [words] if words in found else found

    def resolve(self, words: str) -> list[str]:
        """Give the classes that ``words`` mean, or none if the model has no such class."""
        name = plain(words)
        bare = _FILLER.sub("", name)
        return (
            self.spelled(words)
            or self._by_lexicon(name)
            or self._by_lexicon(bare)
            or self._by_typo(bare)
            or self._by_parts(bare)
            or self._by_meaning(bare)
        )

    def closest(self, words: str, count: int = 3) -> list[str]:
        """List the classes nearest to ``words``, those of the same group first."""
        name = _FILLER.sub("", plain(words))
        if len(self.classes) > _MOST_EMBEDDED:
            near = process.extract(name, self._aliases.keys(), scorer=fuzz.ratio, limit=count)
            return _look_up(self._aliases, (alias for alias, _, _ in near))[:count]
        groups = [members for members in _groups().values() if set(forms(name)) & set(members)]
        relatives = set(_look_up(self._known, (member for group in groups for member in group)))
        nearest = [self.classes[i] for i in self._cosines(name).argsort(descending=True)]
        return sorted(nearest, key=lambda name: name not in relatives)[:count]

    def _same(self, name: str) -> list[str]:
        """Give the classes that are this name or a synonym of it."""
        return (
            self.spelled(name)
            or _look_up(self._joined, forms(name.replace(" ", "")))
            or _look_up(self._forms, _look_up(_synonyms(), forms(name)))
        )

    def _by_lexicon(self, name: str) -> list[str]:
        if same := self._same(name):
            return same
        names = [*forms(name), *_look_up(_synonyms(), forms(name))]
        members = {member for form in names for member in _members(form)}
        kinds = _look_up(self._known, sorted(members)) + _look_up(self._endings, forms(name))
        if kinds:
            return list(dict.fromkeys(kinds))
        # "Tomato" covers tomato_blight and tomato_healthy, but a tiger is no tiger_shark.
        starting = _look_up(self._starts, forms(name))
        return starting if len(starting) > 1 or not _is_term(name) else []

    def _by_typo(self, name: str) -> list[str]:
        if len(name) < 4 or re.search(r"\d", name) or _is_term(name):
            return []
        if all(word in self._dictionary or _is_term(word) for word in name.split()):
            return []
        near = [
            (distance, spelling not in self._aliases, spelling)
            for form in forms(name)
            for spelling, distance, _ in process.extract(
                form, self._spellings, scorer=OSA.distance, score_cutoff=2, limit=None
            )
            if _could_be_typo(form, spelling)
        ]
        best = {tuple(self._by_lexicon(n[2])) for n in near if n[:2] == min(near)[:2]}
        return list(best.pop()) if len(best) == 1 else []

    def _by_parts(self, name: str) -> list[str]:
        """Read "tigers lions bears" as a list, and "school buses" as buses."""
        words = name.split()
        if len(words) < 2 or not _misnomers().isdisjoint(forms(name)):
            return []
        compound = _is_term(name) or (
            len(words) == 2 and words[1].endswith("s") > words[0].endswith("s")
        )
        if not compound and (listed := self._as_list(words)):
            return listed
        if re.search(r"\d", name):
            return []
        return next(filter(None, map(self._same, list(_endings(name))[1:])), [])

    def _as_list(self, words: list[str]) -> list[str]:
        found: list[str] = []
        while words:
            lengths = range(min(len(words), self.longest), 0, -1)
            length = next((n for n in lengths if self._same(" ".join(words[:n]))), 0)
            if not length:
                return []
            found, words = found + self._same(" ".join(words[:length])), words[length:]
        return found

    def _by_meaning(self, name: str) -> list[str]:
        # The lexicon knows a cheetah for a thing of its own, however like a leopard it embeds.
        if not 0 < len(self.classes) <= _MOST_EMBEDDED or _is_term(name) or re.search(r"\d", name):
            return []
        close = [self.classes[i] for i in (self._cosines(name) >= _SAME_MEANING).nonzero()[:, 0]]
        # Sharing a word makes "birch tree" and "beech tree" alike, though the other word differs.
        mine = set(name.split())
        theirs = set(plain(close[0]).split()) if close else set()
        return close if len(close) == 1 and not (mine & theirs and theirs - mine) else []

    def _compare(self, name: str) -> Tensor:
        return self._embeddings @ embed([name], self._encoder)[0]

    @cached_property
    def _embeddings(self) -> Tensor:
        return embed([plain(name) for name in self.classes], self._encoder)


def _aliases(name: str) -> Iterator[str]:
    """Yield the ways to write a class such as ``012.Crane (bird)`` or ``tench, Tinca tinca``."""
    unnumbered = re.sub(r"^(?:n?\d+[-_. ]+(?=[^\W\d])|/\w/)", "", name)
    parts = (name, unnumbered, re.sub(r"\(.*?\)", "", unnumbered), *unnumbered.split(", "))
    return filter(None, map(plain, dict.fromkeys(parts)))


def _could_be_typo(typed: str, name: str) -> bool:
    """Allow one slip in a word of four letters and two in one of eight, but none in the first."""
    mine, theirs = typed.split(), name.split()
    pairs = zip(mine, theirs, strict=True) if len(mine) == len(theirs) else [(typed, name)]
    return all(a[0] == b[0] and OSA.distance(a, b) <= max(len(a), len(b)) // 4 for a, b in pairs)


def _endings(name: str) -> Iterator[str]:
    """Yield what a name is a kind of: ``old oak tree``, ``oak tree``, ``tree``."""
    while name:
        yield name
        name = "" if name in _misnomers() else name.partition(" ")[2]


def _index(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for key, value in dict.fromkeys(pairs):
        index[key].append(value)
    return dict(index)


def _look_up(index: dict[str, list[str]], keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(value for key in keys for value in index.get(key, ())))


@cache
def _misnomers() -> frozenset[str]:
    return frozenset(entries("misnomers"))


@cache
def _terms() -> frozenset[str]:
    return _misnomers().union(entries("synonyms"), entries("groups"))


def _is_term(name: str) -> bool:
    return not _terms().isdisjoint(forms(name))


@cache
def _synonyms() -> dict[str, list[str]]:
    sets = (line.split(", ") for line in lines("synonyms"))
    return _index((name, other) for names in sets for name in names for other in names)


@cache
def _groups() -> dict[str, list[str]]:
    return _index(
        (name, member)
        for names, members in (line.split(": ") for line in lines("groups"))
        for name in names.split(", ")
        for member in members.split(", ")
    )


def _members(group: str) -> set[str]:
    """Collect everything below a group, at any depth, under each of its names."""
    found: set[str] = set()
    fresh = {group}
    while fresh := set(_look_up(_groups(), fresh)) - found:
        found |= fresh
    return found.union(_look_up(_synonyms(), found))
