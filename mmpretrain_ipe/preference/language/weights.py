"""A reader's learned weights: in its file, and in the two networks that they belong to."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.preference.language.adapters import Adapted, Packed, unpack
from mmpretrain_ipe.preference.language.direction.network import Heads
from mmpretrain_ipe.preference.language.encoder import load_encoder, weights_hash
from mmpretrain_ipe.preference.language.stored import SHIPPED, Card, read_card
from mmpretrain_ipe.preference.language.tagger.network import TaggerHeads

_TAGGER = "tagger."


@dataclass(frozen=True)
class Weights:
    """All that a reader's file holds."""

    card: Card
    direction: Packed
    tagger: Packed


def load_weights(path: Path) -> Weights:
    """Read a reader's file."""
    card, tensors = read_card(path), load_file(path)
    direction = {name: value for name, value in tensors.items() if not name.startswith(_TAGGER)}
    tagger = {name.removeprefix(_TAGGER): tensors[name] for name in tensors.keys() - direction}
    return Weights(card, direction, tagger)


def save_weights(weights: Weights, path: Path) -> None:
    """Write a reader's file."""
    tensors = weights.direction | {_TAGGER + name: value for name, value in weights.tagger.items()}
    with writing(path) as partial_path:
        partial_path.write_bytes(save(tensors, metadata=weights.card.metadata()))


def new_direction(pretrained: Any, card: Card) -> Adapted[Heads]:
    """Put an untrained direction network on an encoder."""
    return Adapted(pretrained, card.rank, Heads(_width(pretrained), card))


def new_tagger(pretrained: Any, card: Card) -> Adapted[TaggerHeads]:
    """Put an untrained tagger on an encoder."""
    return Adapted(pretrained, card.tagger_rank, TaggerHeads(_width(pretrained)))


def build_networks(weights: Weights) -> tuple[Adapted[Heads], Adapted[TaggerHeads]]:
    """Build both networks for reading, each with its adapters merged into a copy of the encoder.

    A file from before there was a tagger borrows the shipped one.
    """
    lender = weights if weights.tagger else load_weights(SHIPPED)
    pretrained = _checked_encoder(weights.card)
    second = deepcopy(pretrained) if lender is weights else _checked_encoder(lender.card)
    with torch.random.fork_rng(devices=[]):
        direction, tagger = new_direction(pretrained, weights.card), new_tagger(second, lender.card)
    _restore(direction, weights.direction, weights.card)
    _restore(tagger, lender.tagger, lender.card)
    return direction, tagger


def _restore(network: Adapted[Any], packed: Packed, card: Card) -> None:
    try:
        network.learned.requires_grad_(False).load_state_dict(unpack(packed))
    except RuntimeError as error:
        raise _misfit(card) from error
    network.merge_adapters()


def _checked_encoder(card: Card) -> Any:
    pretrained = load_encoder(card.encoder)
    if card.encoder_hash and card.encoder_hash != weights_hash(pretrained):
        raise _misfit(card)
    return pretrained


def _misfit(card: Card) -> UserError:
    return UserError(
        f"the encoder {card.encoder} has other weights than this reader was trained on. Restore "
        "or download it again, or train a reader for it with `mmpretrain-ipe train-reader`."
    )


def _width(pretrained: Any) -> int:
    return int(pretrained[0].auto_model.config.hidden_size)
