"""Training the tagger."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from mmpretrain_ipe.preference.language.adapters import Adapted
from mmpretrain_ipe.preference.language.examples import Example
from mmpretrain_ipe.preference.language.fitting import Batch, Recipe, buckets, fit
from mmpretrain_ipe.preference.language.numbers import Place
from mmpretrain_ipe.preference.language.sentence import split_words
from mmpretrain_ipe.preference.language.tagger.augment import draw_epoch
from mmpretrain_ipe.preference.language.tagger.facts import PAIRED, PARTS, SINGLE
from mmpretrain_ipe.preference.language.tagger.markup import NAME, Marked, strip_marks
from mmpretrain_ipe.preference.language.tagger.network import TaggerHeads, by_letter, covered

_IGNORED = -100
# Enough sentences from frames to learn something, however few the marked ones are.
_SMALLEST_DRAW = 200
# How often a name spells a class, and how often another word does, as "normal" and "stop" can.
_SPELLED, _BY_CHANCE = 0.82, 0.15


@dataclass(frozen=True)
class Aligned:
    """A marked sentence as the tagger sees it.

    Attributes:
        marked: Its facts.
        shown: Its text.
        nodes: The letter and the characters of each name, each number, and a word or two besides.
        names: The characters of each word of each name.
        parts: The characters of each of its ``PARTS``.
        spelled: The characters that a reader would find among the model's class names.
    """

    marked: Marked
    shown: str
    nodes: list[tuple[str, Place]]
    names: list[list[Place]]
    parts: dict[str, list[Place]]
    spelled: list[Place]


def fit_tagger(
    network: Adapted[TaggerHeads],
    corpus: Sequence[Marked],
    examples: Sequence[Example],
    recipe: Recipe,
    log: Callable[[str], None],
) -> None:
    """Train on marked sentences, on frames, and on a sample of the direction corpus."""
    marked = {strip_marks(sentence.text)[0] for sentence in corpus}
    examples = [e for e in examples if e.text not in marked and e.intent != "foreign"]
    names = {match[2].lower() for sentence in corpus for match in NAME.finditer(sentence.text)}

    def draw_batches(random: Random) -> list[Batch]:
        drawn = draw_epoch(corpus, examples, max(len(corpus), _SMALLEST_DRAW), random)
        aligned = [found for sentence in drawn if (found := align(sentence, names, random))]
        tokens = network.tokenizer([a.shown for a in aligned], verbose=False)["input_ids"]
        chunks = buckets(aligned, list(map(len, tokens)), recipe.batch_size, random)
        return [_collate(network, chunk) for chunk in chunks]

    fit(network, draw_batches, partial(_loss, network.heads), recipe, log)


def align(marked: Marked, names: Container[str], random: Random) -> Aligned | None:
    """Find the marks in the text that the tagger sees, unless the parser lacks a marked number.

    Args:
        marked: The sentence.
        names: Words that name a class elsewhere. A reader may offer them as names here too.
        random: Picks the words that are offered as names but are none.
    """
    text, spans = strip_marks(marked.text)
    sentence = split_words(text)

    def inside(place: Place) -> list[int]:
        typed = (word.typed for word in sentence.words)
        return [at for at, (start, end) in enumerate(typed) if start < place[1] and place[0] < end]

    words = sentence.words
    letters: dict[int, str] = {}
    nodes, named = [], []
    for letter, places in spans.items():
        if letter[0] in "wxyz":
            found = [at for place in places for at in inside(place) if words[at].number]
            if len(found) != 1:
                return None
            letters[found[0]] = letter
            nodes.append((letter, words[found[0]].shown))
    for letter, places in spans.items():
        for place in places if letter[0] in "abcdefgh" and letter not in PARTS else ():
            if not (found := inside(place)) or not letters.keys().isdisjoint(found):
                return None
            letters |= dict.fromkeys(found, letter)
            nodes.append((letter, (words[found[0]].shown[0], words[found[-1]].shown[1])))
            named.append([words[at].shown for at in found])
    free = [at for at in range(len(words)) if at not in letters]
    lookalikes = [at for at in free if sentence.typed(at).lower() in names]
    decoys = {*lookalikes[:3], *random.sample(free, min(len(free), 1))}
    nodes += [(str(at), words[at].shown) for at in free if words[at].number or at in decoys]
    parts = {
        part: [words[at].shown for place in spans.get(part, ()) for at in inside(place)]
        for part in PARTS
    }
    defined = {fact.subject for fact in marked.facts if fact.label == "define"}
    known = {
        letter
        for letter in spans
        if letter[0] in "abcdefgh" and random.random() < (_SPELLED, _BY_CHANCE)[letter in defined]
    }
    spelled = [place for letter, place in nodes if letter in known]
    spelled += [words[at].shown for at in lookalikes[:3] if random.random() < _BY_CHANCE]
    return Aligned(marked, sentence.shown, nodes, named, parts, spelled) if nodes else None


def _collate(network: Adapted[TaggerHeads], chunk: Sequence[Aligned]) -> Batch:
    batch = network.tokenize([aligned.shown for aligned in chunk])
    offsets = batch["offset_mapping"]
    size, count = len(chunk), max(len(aligned.nodes) for aligned in chunk)

    def tokens_in(places: list[list[Place]]) -> Tensor:
        width = max(1, *map(len, places))
        padded = [row + [(0, 0)] * (width - len(row)) for row in places]
        return covered(offsets, torch.tensor(padded))

    # A target of -1 is not trained on.
    single = torch.full((size, count, len(SINGLE)), -1.0)
    paired = torch.full((size, count, count, len(PAIRED)), -1.0)
    sentence = torch.zeros(size, len(PARTS))
    letters, levels = torch.full((size, count), count - 1), torch.full((size, count), _IGNORED)
    for row, aligned in enumerate(chunk):
        marked, keys = aligned.marked, [letter for letter, _ in aligned.nodes]
        index = {letter: at for at, letter in enumerate(dict.fromkeys(keys))}
        letters[row, : len(keys)] = torch.tensor([index[letter] for letter in keys])
        levels[row, : len(keys)] = torch.tensor(
            [marked.levels.get(letter, _IGNORED + 1) - 1 for letter in keys]
        )
        single[row, : len(index)] = paired[row, : len(index), : len(index)] = 0
        for label, subject, other in marked.facts:
            if other:
                paired[row, index[subject], index[other], PAIRED.index(label)] = 1
            elif subject:
                single[row, index[subject], SINGLE.index(label)] = 1
            else:
                sentence[row, PARTS.index(label)] = 1
        for targets, labels in ((single, SINGLE), (paired, PAIRED), (sentence, PARTS)):
            for label in marked.unknown.intersection(labels):
                targets[row, ..., labels.index(label)] = -1

    real = offsets[..., 1] > offsets[..., 0]
    name = tokens_in([[word for words in a.names for word in words] for a in chunk]).amax(1)
    joined = tokens_in([[word for words in a.names for word in words[1:]] for a in chunk]).amax(1)
    parts = torch.stack([tokens_in([a.parts[p] for a in chunk]).amax(1) for p in PARTS], 2)
    # A sentence of the direction corpus may have a part without saying where.
    unplaced = (sentence < 0) | (sentence > parts.amax(1))
    return batch | {
        "places": tokens_in([[place for _, place in aligned.nodes] for aligned in chunk]),
        "flagged": tokens_in([aligned.spelled for aligned in chunk]).amax(1),
        "letters": letters,
        "levels": levels,
        "single": single,
        "paired": paired,
        "sentence": sentence,
        "name": name.masked_fill(~real, -1),
        "joined": joined.masked_fill(name == 0, -1),
        "parts": parts.masked_fill(~real[..., None] | unplaced[:, None], -1),
    }


def _loss(heads: TaggerHeads, states: Tensor, batch: Batch) -> Tensor:
    def entropy(logits: Tensor, name: str) -> Tensor:
        known = batch[name] >= 0
        return functional.binary_cross_entropy_with_logits(
            logits[known], batch[name][known], reduction="sum"
        )

    tokens = heads.tokens(states, batch["attention_mask"])
    nodes = heads.nodes(states, batch["places"])
    single, paired = by_letter(nodes, batch["letters"])
    levels = functional.cross_entropy(
        nodes.levels.transpose(1, 2), batch["levels"], reduction="sum"
    )
    total = (
        entropy(single, "single")
        + entropy(paired, "paired")
        + entropy(tokens.sentence, "sentence")
        + 0.3 * (entropy(tokens.name, "name") + entropy(tokens.joined, "joined") + levels)
        + 0.08 * entropy(tokens.parts, "parts")
    )
    return total / len(states)
