"""Finding the classes that a user's words stand for, in any model's list of names."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache, cached_property, lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.preference.language import Classes
from mmpretrain_ipe.preference.language.encoder import embed
from mmpretrain_ipe.preference.language.spelling import forms, plain, stems, unaccented
from mmpretrain_ipe.preference.language.wordlists import entries, lines
from mmpretrain_ipe.utils.class_names import ClassIndex

_FILLER = re.compile(
    r"^(?:(?:the|a|an|all|any|every|each|other|of|my|our|those|these|various|different|wild|real"
    r"|(?:class|label|digit|number|kind|type|sort|species|image|photo)(?:e?s)?|category|id|no) )+"
    r"|(?: (?:(?:class|label|kind|type|species|image|photo|picture|prediction|case|sighting|alert"
    r"|detection|one|cub|group)(?:e?s)?|category|categories|recall|family))+$"
)
# Only one in a thousand pairs of the lexicon's neighbours, such as wheat and rye, has this cosine.
_SAME_MEANING = 0.8
_RELATED = 0.6
_LETTERS = re.compile("[a-z ]+")
# A class that the lexicon does not know could belong to any group, and would be left out of it.
_LEAST_KNOWN = 0.6
# Any word at all can name a member of these groups.
_OPEN_GROUPS = frozenset({"defect", "flaw", "damage", "fault", "imperfection", "pest", "weed"})
_OPEN_GROUPS |= {"cancer", "cancerous", "malignant", "malignancy", "benign", "tumor", "tumour"}
_GENERAL = frozenset(
    {"area", "case", "cell", "defect", "disease", "document", "frame", "item", "leaf", "lesion"}
    | {"page", "part", "patient", "piece", "sample", "scan", "sign", "slide", "unit", "zone"}
)
# Embedding more names than this would hold up a refusal for seconds.
_MOST_EMBEDDED = 1000


class ClassNames:
    """A model's classes, for look-up by the looser words of a sentence.

    ``ClassIndex`` matches spellings. This adds plurals, short forms, the lexicon and typos.

    Args:
        classes: The names, or a mapping from each to its other names.
        encoder: The encoder that compares meanings when spelling and the lexicon fail.
        dictionary: Words that are spelled right, and so are never taken for a typo.
    """

    def __init__(self, classes: Classes, encoder: str, dictionary: Container[str]) -> None:
        self._exact, self._encoder, self._dictionary = ClassIndex(classes), encoder, dictionary
        self.classes = list(self._exact.classes)
        named = [(n, c) for c, others in self._exact.other_names.items() for n in (c, *others)]
        self._aliases = _index((alias, name) for text, name in named for alias in _aliases(text))
        self.longest = max((len(alias) for alias in self._aliases), default=0)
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

    def spells(self, words: str) -> bool:
        """Tell whether ``words`` spell a given name, up to case, separators and plural."""
        name = plain(words)
        return name in self._aliases or any(form in self._forms for form in forms(name))

    def resolve(self, words: str) -> list[str]:
        """Give the classes that ``words`` mean, or none if the model has no such class.

        Raises:
            PreferenceError: If they spell several classes equally well.
        """
        name = plain(words)
        bare = _FILLER.sub("", name)
        return (
            self._spelled(words)
            or self._by_lexicon(name)
            or self._by_lexicon(bare)
            or next(filter(None, map(self._by_lexicon, stems(bare))), [])
            or self._by_typo(bare)
            or self._by_parts(bare)
            or self._by_meaning(bare)
        )

    def _spelled(self, words: str) -> list[str]:
        try:
            for form in (words, *forms(plain(words))):
                # The typed case tells "Leeks" from "leeks" where both are classes.
                cased = words[: len(form)] if words.lower().startswith(form) else form
                if found := self._exact.members(cased):
                    return list(found)
        except UserError as error:
            raise PreferenceError(str(error)) from error
        name = plain(words)
        return self._aliases.get(name) or _look_up(self._forms, forms(name))

    def closest(self, words: str, count: int = 3) -> list[str]:
        """List the classes nearest to ``words``, those of the same group first."""
        name = _FILLER.sub("", plain(words))
        if len(self.classes) > _MOST_EMBEDDED:
            return self._exact.closest(name, count)
        groups = [members for members in _groups().values() if set(forms(name)) & set(members)]
        relatives = set(_look_up(self._known, (member for group in groups for member in group)))
        nearest = [self.classes[i] for i in self._cosines(name).argsort(descending=True)]
        return sorted(nearest, key=lambda name: name not in relatives)[:count]

    def _same(self, name: str) -> list[str]:
        """Give the classes that are this name or a synonym of it."""
        if found := self._spelled(name) or _look_up(self._joined, forms(name.replace(" ", ""))):
            return found
        # The lexicon lets a sole stand for the class "flatfish", but it is not a whole such group.
        synonyms = _look_up(self._forms, _look_up(_synonyms(), forms(name)))
        return synonyms if len(synonyms) == 1 else []

    def _by_lexicon(self, name: str) -> list[str]:
        if same := self._same(name):
            return same
        names = [*forms(name), *_look_up(_synonyms(), forms(name))]
        members = {member for form in names for member in _members(form)}
        listed = _look_up(self._known, sorted(members))
        if listed and not self._can_list(names):
            return []
        if kinds := listed + _look_up(self._endings, forms(name)):
            return list(dict.fromkeys(kinds))
        # "Tomato" covers tomato_blight and tomato_healthy, but a tiger is no tiger_shark.
        starting = _look_up(self._starts, forms(name))
        is_safe = len(starting) > 1 or not _is_term(name)
        return [found for found in starting if is_safe or is_general(plain(found).split()[-1])]

    def _can_list(self, group: list[str]) -> bool:
        """Whether the lexicon knows the classes well enough to give all the members of a group."""
        known = len(_look_up(self._known, self._known)) / len(self.classes)
        return known >= (1 if _OPEN_GROUPS.intersection(group) else _LEAST_KNOWN)

    def _by_typo(self, name: str) -> list[str]:
        if len(name) < 4 or not _LETTERS.fullmatch(name) or _is_term(name):
            return []
        if all(word in self._dictionary or _is_term(word) for word in name.split()):
            return []
        near = [
            (distance, spelling not in self._aliases, spelling)
            for form in forms(name)
            for spelling, distance, _ in process.extract(
                form, self._spellings, scorer=OSA.distance, score_cutoff=2, limit=None
            )
            if _LETTERS.fullmatch(spelling) and _could_be_typo(form, spelling)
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
            lengths = range(len(words), 0, -1)
            length = next((n for n in lengths if self._same(" ".join(words[:n]))), 0)
            if not length:
                return []
            found, words = found + self._same(" ".join(words[:length])), words[length:]
        return found

    def _by_meaning(self, name: str) -> list[str]:
        # The lexicon knows a cheetah for a thing of its own, however like a leopard it embeds.
        if _is_term(name) or not _LETTERS.fullmatch(name):
            return []
        if not 0 < len(self.classes) <= _MOST_EMBEDDED:
            return []
        close = [self.classes[i] for i in (self._cosines(name) >= _SAME_MEANING).nonzero()[:, 0]]
        # Sharing a word makes "birch tree" and "beech tree" alike, though the other word differs.
        mine = set(name.split())
        theirs = set(plain(close[0]).split()) if close else set()
        if len(close) != 1 or (mine & theirs and theirs - mine):
            return []
        # A broad word is near several classes, and must not land on the nearest alone.
        alone = int((self._cosines(name) >= _RELATED).sum()) == 1
        return close if alone and _LETTERS.fullmatch(plain(close[0])) else []

    def _compare(self, name: str) -> Tensor:
        return self._embeddings @ embed([name], self._encoder)[0]

    @cached_property
    def _embeddings(self) -> Tensor:
        return embed([plain(name) for name in self.classes], self._encoder)


def is_general(word: str) -> bool:
    """Tell whether a noun adds nothing to a name before it, as in "stop sign" or "blank page"."""
    return not _GENERAL.isdisjoint(forms(plain(word)))


def is_thing(word: str) -> bool:
    """Tell whether the lexicon has a word as a kind of thing, as it has "tiger" and not "dirty"."""
    return not _things().isdisjoint(forms(plain(word)))


def _aliases(name: str) -> Iterator[str]:
    """Yield the ways to write a class such as ``012.Crane (bird)`` or ``tench, Tinca tinca``."""
    unnumbered = re.sub(r"^(?:n?\d+[-_. ]+(?=[^\W\d])|/\w/)", "", name)
    parts = [name, unnumbered, *unnumbered.split(", ")]
    if not name.isascii() or re.search(r"[(.']", name):
        parts += [re.sub(r"\([^()]*\w[^()]*\)", "", unnumbered), re.sub("[()]", " ", unnumbered)]
        parts += [unaccented(part).replace("'", "").removesuffix(".") for part in parts]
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
def _things() -> frozenset[str]:
    return frozenset(entries("groups"))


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
