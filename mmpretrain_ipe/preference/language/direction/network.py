"""The output layers of the direction network: frequent, mid-sized or rare, and how strongly."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmpretrain_ipe.preference.language.examples import INTENTS, LEVELS, ROLES, SIDES, TAGS
from mmpretrain_ipe.preference.language.stored import Card

_PAPER_WIDTHS = (512, 256, 128)
_SMALLEST_WEIGHT = 0.01
# How wanting more of one side (row) counts for each side (column) when training starts.
_FIRST_VOTES = ((1.0, 0.0, -0.5), (0.0, 1.0, 0.0), (-0.5, 0.0, 1.0))


class Output(NamedTuple):
    """What the network makes of B sentences of T tokens.

    Attributes:
        intent: Logits over ``INTENTS``, shape ``(B, 7)``.
        level: Logits over ``LEVELS``, shape ``(B, 5)``.
        log_vectors: The log preference, if each of ``SIDES`` is the intent, shape ``(B, 3, 3)``.
        roles: Logits over ``ROLES``, shape ``(B, T, 5)``.
        tags: Logits over ``TAGS``, shape ``(B, T, 3)``.
        tag_levels: Logits over ``LEVELS``, shape ``(B, T, 5)``.
    """

    intent: Tensor
    level: Tensor
    log_vectors: Tensor
    roles: Tensor
    tags: Tensor
    tag_levels: Tensor


class Heads(nn.Module):
    """The output layers over the encoder's token states.

    Over a frozen encoder, the paper's MLP gives the vector directly. Over an adapted one, the
    vector lies between the targets of the intent's five levels.
    """

    log_targets: Tensor

    def __init__(self, width: int, card: Card) -> None:
        super().__init__()
        self.frozen = not card.rank
        self.token = nn.Linear(width, len(ROLES) + len(TAGS) + len(LEVELS))
        self.votes = nn.Parameter(torch.tensor(_FIRST_VOTES))
        self.body = nn.Sequential()
        for hidden in _PAPER_WIDTHS if self.frozen else ():
            self.body.extend([nn.Linear(width, hidden), nn.ReLU()])
            width = hidden
        self.intent = nn.Linear(width, len(INTENTS))
        self.strength = nn.Linear(width, len(SIDES) if self.frozen else len(LEVELS))
        targets = torch.tensor([[card.targets[f"{side}{n}"] for n in LEVELS] for side in SIDES])
        self.register_buffer("log_targets", targets.clamp(_SMALLEST_WEIGHT).log(), persistent=False)

    def forward(self, states: Tensor, mask: Tensor) -> Output:
        """Read token states ``(B, T, D)``, of which ``mask`` ``(B, T)`` marks the real ones."""
        pooled = (mask[:, None].float() @ states)[:, 0] / mask.sum(1, keepdim=True)
        hidden = self.body(functional.normalize(pooled, dim=1)) if self.frozen else pooled
        level = self.strength(hidden)
        if self.frozen:
            vectors = level[:, None].expand(-1, len(SIDES), -1)
            level = level.new_zeros(len(level), len(LEVELS))
        else:
            vectors = torch.einsum("bl,slv->bsv", level.softmax(1), self.log_targets)
        roles, tags, tag_levels = self.token(states).split((len(ROLES), len(TAGS), len(LEVELS)), 2)
        intent = self.intent(hidden)
        if not self.frozen:
            votes = _wanted(roles, tags, mask) @ self.votes
            intent = intent + functional.pad(votes, (0, len(INTENTS) - len(SIDES)))
        return Output(intent, level, vectors.log_softmax(2), roles, tags, tag_levels)


def _wanted(roles: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
    """Average "up minus down" over the words that speak of each side, shape ``(B, 3)``.

    "Ignore rare" and "favour common" ask the same and share no word. A linear layer cannot
    express that, so this product of the two factors spares the adapter from having to learn it.
    """
    weights = roles.softmax(2)[..., : len(SIDES)] * mask[..., None]
    leaning = tags[..., TAGS.index("up")] - tags[..., TAGS.index("down")]
    return (weights * leaning[..., None]).sum(1) / (weights.sum(1) + 0.5)
