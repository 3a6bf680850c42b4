"""The tagger's output layers."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmpretrain_ipe.preference.language.examples import LEVELS
from mmpretrain_ipe.preference.language.tagger.facts import PAIRED, PARTS, SINGLE

_HIDDEN, _PAIR = 192, 128
_FARTHEST = 4
# Nearly all facts are false. Starting there spares the adapters a large first correction.
_FIRST_LOGIT = -4.0


class TokenLogits(NamedTuple):
    """What the tagger makes of B sentences of T tokens.

    Attributes:
        name: That a token is part of a name, shape ``(B, T)``.
        joined: That its word continues the name before it, shape ``(B, T)``.
        parts: That it lies in each of ``PARTS``, shape ``(B, T, P)``.
        sentence: That the sentence has each of ``PARTS``, shape ``(B, P)``.
    """

    name: Tensor
    joined: Tensor
    parts: Tensor
    sentence: Tensor


class NodeLogits(NamedTuple):
    """What the tagger makes of the N nodes, the names and numbers, of each sentence.

    Attributes:
        single: For each of ``SINGLE``, shape ``(B, N, S)``.
        paired: For each of ``PAIRED``, from one node to another, shape ``(B, N, N, R)``.
        levels: Over ``LEVELS``, shape ``(B, N, 5)``.
    """

    single: Tensor
    paired: Tensor
    levels: Tensor


class TaggerHeads(nn.Module):
    """Output layers that find names and clauses, then score each fact about names and numbers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.token = nn.Linear(width, 2 + len(PARTS))
        self.sentence = nn.Linear(width, 2 * len(PARTS))
        self.single = nn.Sequential(
            nn.Linear(width, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, len(SINGLE) + len(LEVELS))
        )
        self.ends = nn.Linear(width, 4 * _PAIR)
        self.product = nn.Linear(_PAIR, _PAIR)
        self.distance = nn.Parameter(torch.zeros(2 * _FARTHEST + 1, _PAIR))
        self.paired = nn.Linear(_PAIR, len(PAIRED))

    def tokens(self, states: Tensor, mask: Tensor) -> TokenLogits:
        """Read token states ``(B, T, D)``, of which ``mask`` ``(B, T)`` marks the real ones."""
        each = self.token(states) + _FIRST_LOGIT / 2
        real = mask[..., None].bool()
        peak, mean = self.sentence(states).chunk(2, 2)
        sentence = peak.masked_fill(~real, -1e4).amax(1) + (mean * real).sum(1) / real.sum(1)
        return TokenLogits(each[..., 0], each[..., 1], each[..., 2:], sentence + _FIRST_LOGIT)

    def nodes(self, states: Tensor, places: Tensor) -> NodeLogits:
        """Read the nodes whose tokens are marked in ``places``, shape ``(B, N, T)``."""
        weights = places / places.sum(2, keepdim=True).clamp(1)
        nodes = weights @ states
        single, levels = self.single(nodes).split((len(SINGLE), len(LEVELS)), 2)
        source, target, query, key = self.ends(nodes).chunk(4, 2)
        position = weights @ torch.arange(states.shape[1]).to(weights)
        gap = position[:, None] - position[:, :, None]
        steps = (gap.sign() * gap.abs().log1p() * 1.3).round().clamp(-_FARTHEST, _FARTHEST)
        hidden = source[:, :, None] + target[:, None] + self.distance[steps.long() + _FARTHEST]
        hidden = hidden + self.product(query[:, :, None] * key[:, None])
        paired = self.paired(functional.gelu(hidden))
        return NodeLogits(single + _FIRST_LOGIT, paired + _FIRST_LOGIT, levels)


def covered(offsets: Tensor, places: Tensor) -> Tensor:
    """Mark the tokens ``(B, T, 2)`` that lie in each place ``(B, N, 2)``, shape ``(B, N, T)``."""
    starts, ends = offsets[:, None].unbind(3)
    return ((ends > places[..., :1]) & (starts < places[..., 1:])).float()


def by_letter(logits: NodeLogits, letters: Tensor) -> tuple[Tensor, Tensor]:
    """Give a fact about a class the highest logit among its mentions.

    Args:
        logits: For N nodes.
        letters: Which of them each node is a mention of, from 0 to N - 1, shape ``(B, N)``.

    Returns:
        ``single`` and ``paired``, by letter in place of node.
    """

    def highest(values: Tensor, dim: int) -> Tensor:
        shape = [len(letters), *(-1 if d == dim else 1 for d in range(1, values.ndim))]
        index = letters.view(shape).expand_as(values)
        return torch.full_like(values, -1e4).scatter_reduce(dim, index, values, "amax")

    return highest(logits.single, 1), highest(highest(logits.paired, 1), 2)
