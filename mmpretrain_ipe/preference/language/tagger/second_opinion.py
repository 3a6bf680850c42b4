"""Settling the tagger's doubts about a plain wish with the direction network's view of it.

That network knows nothing of rules, and would take a cost or a merge for a wish to favour some
class. So it has a say only where the tagger finds no rule, and never enough to overrule certainty.
"""

import re

import torch
from torch import Tensor

from mmpretrain_ipe.preference.language.direction.reading import Direction
from mmpretrain_ipe.preference.language.examples import SIDES
from mmpretrain_ipe.preference.language.sentence import Sentence
from mmpretrain_ipe.preference.language.tagger.facts import (
    NUMBER_KINDS,
    PAIRED,
    PARTS,
    RELATIONS,
    SINGLE,
)
from mmpretrain_ipe.preference.language.tagger.network import covered

# In log odds: the most that the other network can add to a fact, and take from it.
_MOST_FOR, _MOST_AGAINST = 4.0, 2.5
# The direction network reads "never miss anything except leek" as a wish for leek.
_EXCEPTION = re.compile(
    r"\b(?:except|excluding|unless|apart from|other than|but not(?! so))\b", re.I
)
_LEANINGS = [SINGLE.index("up"), SINGLE.index("down")]
_OBJECTIVES = [at for at, part in enumerate(PARTS) if part.startswith("maximise")]
_SINGLE_RULES = [SINGLE.index(label) for label in (*NUMBER_KINDS, "absent", "only", "whole")]
_PAIRED_RULES = [PAIRED.index(label) for label in RELATIONS]


def word_votes(direction: Direction, passage: Sentence) -> Tensor:
    """Log odds that each word is a name, one to favour, and one to discourage, shape ``(W, 3)``."""
    places = torch.tensor([[word.shown for word in passage.words]])
    words = covered(direction.offsets[None], places)[0]
    chances = words @ direction.named / words.sum(1, keepdim=True).clamp(1)
    votes = chances.logit(1e-6).clamp(-_MOST_AGAINST, _MOST_FOR)
    if _EXCEPTION.search(passage.text):
        votes[:, 1:] = 0
    # In "the minority classes", a word that the tagger takes for a name is seldom one.
    votes[:, 0] *= torch.where(votes[:, 0] < 0, 1.5 * direction.about_groups + 0.5, 0.5)
    return votes


def weigh_parts(parts: Tensor, votes: Tensor, direction: Direction, passage: Sentence) -> Tensor:
    """Adjust the logits of ``PARTS``, where the other network finds a plain wish."""
    parts, groups = parts.clone(), PARTS.index("groups")
    has_rate = any(word.number and word.number.form != "count" for word in passage.words)
    if has_rate:
        return parts
    clauses = [passage.clause(at) for at in range(len(passage.words))]
    used = {clauses[at] for at in (votes[:, 1:].amax(1) > 2).nonzero()[:, 0]}
    if len(set(clauses) - used) <= (direction.about_groups > 0.8):
        parts[PARTS.index("no")] -= _MOST_AGAINST if used else _MOST_FOR * direction.about_groups
    if direction.about_groups <= 0.8:
        return parts
    balanced = PARTS.index("maximise_balanced")
    if direction.intent == "balanced" and max(_OBJECTIVES, key=parts.__getitem__) == balanced:
        # Balanced accuracy and equal classes are one wish, so a doubt between them is none.
        parts[groups] = max(parts[groups], parts[balanced])
        parts[balanced] += _MOST_FOR if parts[balanced] > -1 else -_MOST_FOR
    elif direction.intent in SIDES:
        parts[_OBJECTIVES] -= _MOST_FOR * (parts[_OBJECTIVES] < parts[groups].clamp(min=1))
        parts[balanced] -= _MOST_FOR * direction.chances["head"]
    parts[groups] += _MOST_AGAINST * (direction.about_groups > 0.95) * (parts[groups] < -1)
    return parts


def weigh_facts(single: Tensor, paired: Tensor, votes: Tensor, is_number: Tensor) -> None:
    """Adjust the logits of N nodes in place, unless they probably hold a rule.

    Args:
        single: Shape ``(N, S)``.
        paired: Shape ``(N, N, R)``.
        votes: From :func:`word_votes`, for each node, shape ``(N, 3)``.
        is_number: Shape ``(N,)``.
    """
    between_names = ~(is_number[:, None] | is_number | torch.eye(len(votes), dtype=torch.bool))
    rules = [single[:, _SINGLE_RULES].flatten(), paired[between_names][:, _PAIRED_RULES].flatten()]
    if torch.cat(rules).max() > 0:
        return
    single[:, _LEANINGS] += votes[:, 1:]
    # A name that the other network surely favours or discourages needs no rule to account for it.
    explained = (votes[:, 1:].amax(1).clamp(min=0) * ~is_number)[:, None] / 2
    single[:, _SINGLE_RULES] -= explained
    paired[..., _PAIRED_RULES] -= torch.minimum(explained, explained.T)[..., None]
