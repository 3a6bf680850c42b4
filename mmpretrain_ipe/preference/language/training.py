"""Training a reader: the direction network first, and then the tagger from its adapters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from mmpretrain_ipe.errors import PreferenceError, UserError, first_line
from mmpretrain_ipe.preference.language.adapters import Packed, unpack
from mmpretrain_ipe.preference.language.direction.training import fit_direction
from mmpretrain_ipe.preference.language.encoder import load_encoder, weights_hash
from mmpretrain_ipe.preference.language.examples import LEVELS, Example
from mmpretrain_ipe.preference.language.fitting import Recipe
from mmpretrain_ipe.preference.language.reader import Reader
from mmpretrain_ipe.preference.language.stored import SHIPPED, Card
from mmpretrain_ipe.preference.language.tagger.training import fit_tagger
from mmpretrain_ipe.preference.language.training_data import Corpus
from mmpretrain_ipe.preference.language.weights import (
    Weights,
    load_weights,
    new_direction,
    new_tagger,
    save_weights,
)
from mmpretrain_ipe.preference.preference import Preference, Vector
from mmpretrain_ipe.preference.scenarios import RATIOS, SCENARIOS

ADAPTED = Recipe(epochs=5, batch_size=32, learning_rate=2e-3, rank=24)
FROZEN = Recipe(epochs=200, batch_size=128, learning_rate=1e-3, rank=0)
TAGGER = Recipe(epochs=11, batch_size=32, learning_rate=2e-3, rank=32, fixed=1 / 3)
#: For teaching a trained tagger some more sentences.
TAGGER_TOP_UP = replace(TAGGER, epochs=1, learning_rate=5e-4)
Log = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    """What to train.

    Attributes:
        direction: The recipe of the direction network.
        epochs: For each network that is trained, if not its recipe's own number.
        seed: The random seed.
        only: ``direction`` or ``tagger``, to keep the other as it is shipped.
        has_own: Whether the corpus has sentences of the user's.
    """

    direction: Recipe = ADAPTED
    epochs: int | None = None
    seed: int = 0
    only: str | None = None
    has_own: bool = False

    def adjust(self, recipe: Recipe) -> Recipe:
        """Give a recipe with this plan's length and seed."""
        return replace(recipe, epochs=self.epochs or recipe.epochs, seed=self.seed)


def label_targets(anchors: str | Path | None = None) -> dict[str, Vector]:
    """Map each label to its scenario's canonical vector, or to the mean of a model's anchors."""
    vectors = _mean_anchors(anchors) if anchors else {s.name: s.vector for s in SCENARIOS}
    targets = {"balanced": vectors["uniform"]}
    for level, ratio in zip(LEVELS, sorted(RATIOS), strict=True):
        targets[f"head{level}"] = vectors[f"forward{ratio}"]
        targets[f"medium{level}"] = Preference((1, ratio, 1)).vector
        targets[f"tail{level}"] = vectors[f"backward{ratio}"]
    return targets


def _mean_anchors(path: str | Path) -> dict[str, Vector]:
    remedy = "Give the model.pth that training leaves."
    try:
        anchors = torch.load(path, map_location="cpu", weights_only=True)["anchors"]
        sums = {
            s.name: torch.tensor([Preference(vector).vector for vector in anchors[s.name]]).sum(0)
            for s in SCENARIOS
        }
        return {name: Preference(tuple(total.tolist())).vector for name, total in sums.items()}
    except OSError as error:
        raise UserError(f"cannot read {path}: {first_line(error)}. {remedy}") from error
    # Unpickling a file of another kind can fail with nearly any error.
    except Exception as error:
        raise UserError(f"{path} has no anchors for the 11 scenarios. {remedy}") from error


def train_reader(corpus: Corpus, card: Card, plan: Plan, out: Path, log: Log) -> None:
    """Train a reader and store it at ``out``.

    The tagger takes longest, so the shipped one is reused where it fits: as it is beside the
    paper's variants of the direction network, and as the start for a user's sentences.
    """
    shipped = load_weights(SHIPPED)
    encoder_hash = weights_hash(load_encoder(card.encoder))
    card = replace(card, encoder_hash=encoder_hash, tagger_rank=TAGGER.rank)
    fits = encoder_hash == shipped.card.encoder_hash and not card.multilingual
    if plan.only and not fits:
        raise UserError("--only needs the shipped reader's encoder, and English. Leave it out.")
    direction, tagger = shipped.direction, shipped.tagger
    if plan.only != "tagger":
        log("The direction network:")
        direction = _train_direction(corpus, card, plan.adjust(plan.direction), log)
    is_variant = not card.rank or not card.canonical or plan.direction.loss != ADAPTED.loss
    if plan.only != "direction" and (plan.has_own or not (fits and is_variant)):
        log("The tagger:")
        if fits and plan.has_own:
            recipe, start = replace(TAGGER_TOP_UP, seed=plan.seed), tagger
        else:
            # A frozen encoder's many cheap epochs would be days for the tagger.
            recipe = plan.adjust(TAGGER) if card.rank else replace(TAGGER, seed=plan.seed)
            start = direction
        tagger = _train_tagger(corpus, card, recipe, start, log)
    _store(Weights(card, direction, tagger), out, log)


def _train_direction(corpus: Corpus, card: Card, recipe: Recipe, log: Log) -> Packed:
    """Train the network that tells frequent from rare."""
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        network = new_direction(load_encoder(card.encoder), card)
        fit_direction(network, _examples(corpus, card), card, recipe, log)
    return network.packed()


def _train_tagger(corpus: Corpus, card: Card, recipe: Recipe, start: Packed, log: Log) -> Packed:
    """Train the tagger, starting from another tagger or from a direction network's adapters."""
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        network = new_tagger(load_encoder(card.encoder), card)
        state = network.learned.state_dict()
        for name in state.keys() & (given := unpack(start)).keys():
            if name.startswith("adapters.") or given.keys() == state.keys():
                state[name][: len(given[name])] = given[name]
        fit_tagger(network, corpus.marked, _examples(corpus, card), recipe, log)
    return network.packed()


def _examples(corpus: Corpus, card: Card) -> list[Example]:
    return [
        Example(e.text, "foreign", kind=e.kind)
        if e.kind == "language" and not card.multilingual
        else e
        for e in corpus.examples
    ]


def _store(weights: Weights, out: Path, log: Log) -> None:
    """Write a reader's file, with its readings of the scenario sentences."""
    reader, readings = Reader(weights), {}
    for scenario in SCENARIOS:
        try:
            readings[scenario.name] = reader.read(scenario.sentence or "").vector
        except PreferenceError:
            log(
                f"This reader refuses the sentence of {scenario.name}, which will count as uniform."
            )
            readings[scenario.name] = weights.card.targets["balanced"]
    save_weights(replace(weights, card=replace(weights.card, readings=readings)), out)
