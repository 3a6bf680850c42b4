"""Running the direction network on a text."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.adapters import Adapted
from mmpretrain_ipe.preference.language.direction.network import Heads
from mmpretrain_ipe.preference.language.examples import INTENTS, ROLES, SIDES, TAGS
from mmpretrain_ipe.preference.language.refusals import WORDINGS, quote
from mmpretrain_ipe.preference.preference import Vector

_SURE = 0.45
_RIVAL = 0.3


@dataclass(frozen=True)
class Direction:
    """What the direction network makes of a text.

    Attributes:
        chances: Of each of ``INTENTS``.
        vectors: For each of ``SIDES``, the preference if that side is the one favoured.
        offsets: The characters of each of its T tokens, shape ``(T, 2)``.
        named: The chance that a token names a class, one to favour, and one to discourage, shape
            ``(T, 3)``.
    """

    chances: dict[str, float]
    vectors: dict[str, Vector]
    offsets: Tensor
    named: Tensor

    @property
    def intent(self) -> str:
        """The likeliest of ``INTENTS``."""
        return max(self.chances, key=self.chances.__getitem__)

    @property
    def about_groups(self) -> float:
        """The chance that the text favours one of the ``SIDES``, or asks for balance."""
        return sum(self.chances[intent] for intent in (*SIDES, "balanced"))

    def side(self, text: str, named: bool) -> str:
        """Give one of ``SIDES`` or ``balanced``, or refuse ``text`` if that is not sure."""
        # Beside named classes, no wish about groups and a wish for balance give the same vector.
        level = self.chances["balanced"] + named * self.chances["none"]
        readings = {side: self.chances[side] for side in SIDES} | {"balanced": level}
        best, second = sorted(readings, key=readings.__getitem__, reverse=True)[:2]
        if readings[best] < _SURE or min(readings["head"], readings["tail"]) > _RIVAL:
            raise PreferenceError(
                f"unsure what {quote(text)} asks for. Say it more directly, such as "
                f'"{WORDINGS[best]}" or "{WORDINGS[second]}".'
            )
        return best


def read_direction(network: Adapted[Heads], text: str) -> Direction:
    """Run the network."""
    tokens = network.tokenize([text])
    output = network.heads(network.encode(tokens), tokens["attention_mask"])
    vectors = [(head, medium, tail) for head, medium, tail in output.log_vectors[0].exp().tolist()]
    is_class = output.roles[0].softmax(1)[:, ROLES.index("class"), None]
    leaning = output.tags[0].softmax(1)[:, [TAGS.index("up"), TAGS.index("down")]]
    return Direction(
        dict(zip(INTENTS, output.intent[0].softmax(0).tolist(), strict=True)),
        dict(zip(SIDES, vectors, strict=True)),
        tokens["offset_mapping"][0],
        torch.cat([is_class, is_class * leaning], 1),
    )
