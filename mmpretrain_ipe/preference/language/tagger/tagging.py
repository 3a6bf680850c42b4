"""Running the tagger: from a text to its names, its numbers, and the chance of each fact."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from mmpretrain_ipe.preference.language.adapters import Adapted
from mmpretrain_ipe.preference.language.direction.reading import Direction
from mmpretrain_ipe.preference.language.names import ClassNames, is_general, is_thing
from mmpretrain_ipe.preference.language.numbers import Number
from mmpretrain_ipe.preference.language.sentence import Sentence
from mmpretrain_ipe.preference.language.spelling import forms, plain
from mmpretrain_ipe.preference.language.tagger.facts import (
    LINKS,
    NAME_KINDS,
    NUMBER_KINDS,
    PAIRED,
    PARTS,
    SINGLE,
    Fact,
)
from mmpretrain_ipe.preference.language.tagger.network import TaggerHeads, covered
from mmpretrain_ipe.preference.language.tagger.second_opinion import (
    weigh_facts,
    weigh_parts,
    word_votes,
)

#: The factor for each of the five strengths.
CLASS_FACTORS = (2.0, 3.0, 5.0, 15.0, 50.0)
_NEGLIGIBLE = 0.01
# A word is offered as a name from this chance on. Passing over a real one would lose a wish.
_MAYBE_NAME = 0.2
_NO_NAME = re.compile(
    r"(?:every|any|some)?things?|stuff|(?:image|photo|picture|item|object|one)s?|and|or|the", re.I
)
_LIST_JOINT = re.compile(r", |,? (?:and|or|&) ")
_MOST_EXCUSED = 3.0
_DANGLING = re.compile(r"^(?:and|but|so) |,? (?:and|but|so|while|though)(?: \w+)?$")
_MUTUAL = ("merge", "equal")
_STRENGTHS = ("up", "down", "cost_up", "cost_down")


@dataclass(frozen=True)
class Name:
    """A name in the text.

    Attributes:
        typed: How it was first written.
        classes: What it stands for. Empty if the model has no such class.
        chance: That it is a name at all.
        is_example: Whether it follows "such as" or the like.
    """

    typed: str
    classes: tuple[str, ...]
    chance: float
    is_example: bool = False


@dataclass
class Tags:
    """What the tagger finds in a text. Facts refer to names and numbers by their keys here.

    Attributes:
        names: Each name, once however often it is mentioned.
        numbers: Each number.
        chances: Of every fact that is not negligible.
        clauses: For each of those facts, the clause to quote.
        factors: For each of them that has a strength, the factor that its wording gives.
        group_words: The words that are about frequent or rare classes.
    """

    names: dict[str, Name] = field(default_factory=dict)
    numbers: dict[str, Number] = field(default_factory=dict)
    chances: dict[Fact, float] = field(default_factory=dict)
    clauses: dict[Fact, str] = field(default_factory=dict)
    factors: dict[Fact, float] = field(default_factory=dict)
    group_words: list[str] = field(default_factory=list)

    def add(self, fact: Fact, chance: float, clause: str, factor: float = 1.0) -> None:
        """Record a fact, unless another mention makes it likelier."""
        if chance > self.chances.get(fact, _NEGLIGIBLE):
            self.chances[fact], self.clauses[fact] = chance, clause
            if fact.label in _STRENGTHS:
                near = (level for level in CLASS_FACTORS if 0.85 < factor / level < 1.18)
                self.factors[fact] = next(near, float(f"{factor:.2g}"))


@dataclass(frozen=True)
class _Node:
    key: str
    first: int
    last: int


def tag(
    network: Adapted[TaggerHeads], passages: Sequence[Sentence], names: ClassNames, first: Direction
) -> Tags:
    """Tag the passages of one text, given the direction network's view of the ``first``."""
    tokens = network.tokenize([passage.shown for passage in passages])
    offsets = tokens["offset_mapping"]
    in_words = [
        covered(offsets[row, None], torch.tensor([[word.shown for word in passage.words]]))[0]
        for row, passage in enumerate(passages)
    ]
    spelled = [
        torch.tensor([float(word.spelled) for word in passage.words]) @ words
        for passage, words in zip(passages, in_words, strict=True)
    ]
    states = network.encode(tokens | {"flagged": torch.stack(spelled).clamp(max=1)})
    logits = network.heads.tokens(states, tokens["attention_mask"])
    each = torch.cat([logits.name[..., None], logits.joined[..., None], logits.parts], 2)
    tags = Tags()
    for row, (passage, words) in enumerate(zip(passages, in_words, strict=True)):
        by_word = words @ each[row] / words.sum(1, keepdim=True).clamp(1)
        votes, parts = torch.zeros(len(words), 3), logits.sentence[row]
        if len(passages) == 1:
            votes = word_votes(first, passage)
            parts = weigh_parts(parts, votes, first, passage)
        by_word[:, 0] += votes[:, 0]
        chances = by_word.sigmoid()
        if nodes := list(_find_nodes(tags, passage, chances[:, :2].tolist(), names)):
            places = torch.stack([words[node.first : node.last + 1].amax(0) for node in nodes])
            found = network.heads.nodes(states[row, None], places[None])
            single, paired, levels = (part[0] for part in found)
            is_number = torch.tensor([node.key in tags.numbers for node in nodes])
            votes = torch.stack([votes[node.first : node.last + 1].mean(0) for node in nodes])
            weigh_facts(single, paired, votes, is_number)
            _complete_lists(passage, nodes, single, paired)
            _add_facts(tags, passage, nodes, single, paired, levels)
            parts = _weigh_used_numbers(parts, chances[:, 2:], nodes, single, is_number)
        _add_parts(tags, passage, parts.sigmoid(), chances[:, 2:])
    return tags


def _weigh_used_numbers(
    parts: Tensor, by_word: Tensor, nodes: list[_Node], single: Tensor, is_number: Tensor
) -> Tensor:
    """Lower the logit of a part that cannot be honoured, if its number is surely part of a rule."""
    no = PARTS.index("no")
    inside = by_word[[node.first for node in nodes], no] > by_word[:, no].max() / 3
    kinds = single[is_number & inside, : len(NUMBER_KINDS)].amax(1)
    parts = parts.clone()
    parts[no] -= kinds.min().clamp(0, _MOST_EXCUSED) if len(kinds) else 0
    return parts


def _add_parts(tags: Tags, passage: Sentence, overall: Tensor, by_word: Tensor) -> None:
    for part, chance, words in zip(PARTS, overall.tolist(), by_word.T, strict=True):
        likely = (words >= 0.8 * words.max()).nonzero()[:, 0].tolist()
        tags.add(Fact(part), chance, passage.clause(likely[0], likely[-1]))
    groups = by_word[:, PARTS.index("groups")]
    if overall[PARTS.index("groups")] > 0.3:
        inside = [passage.words[at].shown for at in (groups > groups.max() / 2).nonzero()[:, 0]]
        words = passage.shown[inside[0][0] : inside[-1][1]]
        # "Favour the rare classes but" would read as a half-hearted wish.
        tags.group_words.append(_DANGLING.sub("", words))


def _find_nodes(
    tags: Tags, passage: Sentence, chances: list[list[float]], names: ClassNames
) -> Iterator[_Node]:
    """Yield the passage's numbers and names, and enter them in ``tags``."""
    runs: list[list[int]] = []
    for at, (word, (is_name, is_joined)) in enumerate(zip(passage.words, chances, strict=True)):
        if word.number and (word.number.form != "count" or is_name < 0.5):
            key = f"number {len(tags.numbers)}"
            tags.numbers[key] = word.number
            yield _Node(key, at, at)
        elif word.spelled or is_name > _MAYBE_NAME:
            gap = passage.text[passage.words[at - 1].typed[1] : word.typed[0]]
            if runs and runs[-1][-1] == at - 1 and is_joined > 0.5 and len(gap) < 2:
                runs[-1].append(at)
            else:
                runs.append([at])
    for run in runs:
        for first, last, classes in _resolve(passage, run, [c for c, _ in chances], names):
            typed = passage.typed(first, last)
            if not classes and _NO_NAME.fullmatch(typed):
                continue
            key = "\n".join(sorted(classes)) if classes else f"unknown {forms(plain(typed))[-1]}"
            chance = max(chances[at][0] for at in range(first, last + 1))
            if key not in tags.names or chance > tags.names[key].chance:
                tags.names[key] = Name(typed, classes, chance, passage.is_example(first))
            yield _Node(key, first, last)


def _resolve(
    passage: Sentence, run: list[int], chances: list[float], names: ClassNames
) -> list[tuple[int, int, tuple[str, ...]]]:
    """Give the first word, last word and classes of the name, or names, in a run of words."""
    spelled = [at for at in run if passage.words[at].spelled]
    if len(spelled) == len(run) > 1:
        return [found for at in run for found in _resolve(passage, [at], chances, names)]
    classes = tuple(names.resolve(passage.typed(run[0], run[-1])))
    is_loose = chances[run[-1]] < 0.8 or is_general(passage.typed(run[-1]))
    # Dirty eggs are of the class "dirty", but a tiger shark is no tiger.
    is_loose |= spelled == run[:-1] and not is_thing(passage.typed(run[0]))
    if not classes and len(run) > 1 and is_loose and run[-1] not in spelled:
        return _resolve(passage, run[:-1], chances, names)
    return [(run[0], run[-1], classes)]


def _complete_lists(passage: Sentence, nodes: list[_Node], single: Tensor, paired: Tensor) -> None:
    """Give a name that was passed over in "A, B and C" the facts of the one before it."""
    words = passage.words
    starts = [words[node.first].typed[0] for node in nodes] + [len(passage.text)]
    gaps = [
        passage.text[words[node.last].typed[1] : start]
        for node, start in zip(nodes, starts[1:], strict=True)
    ]
    for at in range(1, len(nodes)):
        is_used = max(single[at].max(), paired[at].max(), paired[:, at].max()) > 0
        are_classes = all(words[node.last].spelled for node in nodes[at - 1 : at + 1])
        # In "wolves, and foxes are hard to see", the second name opens a clause of its own.
        is_closed = _LIST_JOINT.fullmatch(gaps[at]) or re.match("[.;]|$", gaps[at])
        if are_classes and _LIST_JOINT.fullmatch(gaps[at - 1]) and is_closed and not is_used:
            single[at], paired[at] = single[at - 1], paired[at - 1]
            paired[:, at] = paired[:, at - 1]


def _add_facts(
    tags: Tags,
    passage: Sentence,
    nodes: list[_Node],
    single: Tensor,
    paired: Tensor,
    levels: Tensor,
) -> None:
    factors = (levels.softmax(1) @ torch.tensor(CLASS_FACTORS).log()).exp().tolist()
    clauses = [passage.clause(node.first) for node in nodes]
    mutual = [PAIRED.index(label) for label in _MUTUAL]
    paired[..., mutual] = (paired + paired.transpose(0, 1))[..., mutual] / 2
    single, paired = single.sigmoid(), paired.sigmoid()
    for at, label in (single > _NEGLIGIBLE).nonzero().tolist():
        key = nodes[at].key
        if (SINGLE[label] in NAME_KINDS) == (key in tags.names):
            tags.add(Fact(SINGLE[label], key), float(single[at, label]), clauses[at], factors[at])
    for at, other, label in (paired > _NEGLIGIBLE).nonzero().tolist():
        fact = Fact(PAIRED[label], nodes[at].key, nodes[other].key)
        if fact.subject == fact.other or (fact.label in _MUTUAL and fact.subject > fact.other):
            continue
        if fact.other in tags.names and (fact.label in LINKS) == (fact.subject in tags.numbers):
            tags.add(fact, float(paired[at, other, label]), clauses[at], factors[at])
