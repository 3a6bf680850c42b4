"""Choosing among the readings that the tagger's chances allow, or refusing to."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from math import prod

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.refusals import advice, quote
from mmpretrain_ipe.preference.language.tagger.facts import Fact
from mmpretrain_ipe.preference.language.tagger.tagging import Tags
from mmpretrain_ipe.preference.language.wishes import IncompleteError, Wish, Wishes

#: The share of the chance that a reading needs. Chosen on the development sets.
SURE = 0.75
# Facts that do not add up are no rival reading, but they do show that the text is hard.
_INCOMPLETE_WEIGHT = 0.1
_MOST_TRIED, _NEGLIGIBLE = 100, 0.02


def choose_wishes(tags: Tags, classes: tuple[str, ...]) -> tuple[Wish, ...]:
    """Give the likeliest wishes, if they are likely enough.

    Doubtful facts are tried as true and as false. Many doubts make no difference to the wishes, so
    the chances of equal outcomes are added up.

    Raises:
        PreferenceError: If the likeliest outcome is a refusal, or no outcome is likely enough.
    """
    chances = {fact: chance for fact, chance in tags.chances.items() if _matters(fact, tags)}
    shares: dict[object, float] = defaultdict(float)
    outcomes: dict[object, tuple[Wish, ...] | PreferenceError] = {}
    untried = 1.0
    for chance, facts in islice(_likeliest_first(chances), _MOST_TRIED):
        outcome = _attempt(Wishes(facts, tags, classes))
        key = frozenset(outcome) if isinstance(outcome, tuple) else repr(outcome)
        shares[key] += chance * (_INCOMPLETE_WEIGHT if isinstance(outcome, IncompleteError) else 1)
        outcomes.setdefault(key, outcome)
        if (untried := untried - chance) < _NEGLIGIBLE:
            break
    best = max(shares, key=shares.__getitem__)
    if isinstance(chosen := outcomes[best], PreferenceError):
        raise chosen
    if shares[best] < SURE * (sum(shares.values()) + _INCOMPLETE_WEIGHT * untried):
        raise _unsure(tags, min(chances, key=lambda fact: abs(chances[fact] - 0.5)))
    return chosen


def _matters(fact: Fact, tags: Tags) -> bool:
    """Whether the wishes can depend on a fact. Leaving a class alone matters only in a group."""
    if fact.label == "keep":
        own = set(tags.names[fact.subject].classes)
        return any(own < set(name.classes) or not name.classes for name in tags.names.values())
    return fact.label != "groups"


def _likeliest_first(chances: dict[Fact, float]) -> Iterator[tuple[float, list[Fact]]]:
    """Yield every set of facts that could be the true ones, with its chance."""
    doubts = sorted(chances, key=lambda fact: abs(chances[fact] - 0.5))
    likelier = [max(chances[fact], 1 - chances[fact]) for fact in doubts]
    odds = [(1 - chance) / chance for chance in likelier]
    # Each entry lists the doubts that are taken the less likely way.
    queue: list[tuple[float, tuple[int, ...]]] = [(-prod(likelier), ())]
    while queue:
        chance, turned = heapq.heappop(queue)
        wrong = {doubts[at] for at in turned}
        yield -chance, [fact for fact in chances if (chances[fact] > 0.5) != (fact in wrong)]
        if (at := turned[-1] + 1 if turned else 0) < len(doubts) and odds[at]:
            heapq.heappush(queue, (chance * odds[at], (*turned, at)))
            if turned:
                heapq.heappush(queue, (chance * odds[at] / odds[at - 1], (*turned[:-1], at)))


def _attempt(wishes: Wishes) -> tuple[Wish, ...] | PreferenceError:
    try:
        return wishes.assemble()
    except PreferenceError as error:
        return error


def _unsure(tags: Tags, doubt: Fact) -> PreferenceError:
    likeliest = sorted(tags.chances, key=tags.chances.__getitem__, reverse=True)
    about = [fact for fact in likeliest if fact.subject == doubt.subject and fact.label != "groups"]
    keys = dict.fromkeys(key for fact in about for key in fact[1:] if key in tags.names)
    typed = [tags.names[key].typed for key in keys if tags.names[key].classes]
    if any(fact.label == "except" and tags.chances[fact] > 0.1 for fact in about):
        typed = []
    return PreferenceError(
        f"unsure what {quote(tags.clauses[doubt])} asks for. Leave it out if it is no wish. "
        + advice([fact.label for fact in about if tags.chances[fact] > 0.1], typed)
    )
