"""From the facts about a text to rules, with every name and number accounted for."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.comparisons import Comparison
from mmpretrain_ipe.preference.language.refusals import KINDS_OF_WISH, advice, quote
from mmpretrain_ipe.preference.language.spelling import plain
from mmpretrain_ipe.preference.language.tagger.facts import (
    CLASS_RATES,
    FACTORS,
    LINKS,
    NUMBER_KINDS,
    OVERALL_RATES,
    Fact,
)
from mmpretrain_ipe.preference.language.tagger.tagging import Tags
from mmpretrain_ipe.preference.rules import Rule, join_names

Names = tuple[str, ...]
Wish = Rule | Comparison
_ONE_MINUS = {"miss": "recall", "wrong": "precision", "specificity": "false_alarms"}
_ONE_MINUS |= {"automate": "review", "error": "accuracy"}
_FLOORS = ("recall", "precision", "specificity", "automate", "accuracy")
# The factor between one class and the next where a text ranks them with no number.
_RANK_STEP = 5.0
_ALL_CLEAR = re.compile(
    r"\b(?:good|ok|pass|normal|healthy|benign|empty|blank|clean|none|free|no)\b"
)


class IncompleteError(PreferenceError):
    """The facts do not add up to a wish, as with a recall that belongs to no class."""


class UnknownNameError(PreferenceError):
    """A wish is about a name that the model lacks. The name is its argument."""


@dataclass(frozen=True)
class Wishes:
    """Puts one set of facts together.

    Attributes:
        facts: What is taken to hold.
        tags: The names and numbers that they refer to.
        classes: All the model's classes.
    """

    facts: Collection[Fact]
    tags: Tags
    classes: Names

    def assemble(self) -> tuple[Wish, ...]:
        """Give every wish.

        Raises:
            PreferenceError: If some part cannot be honoured.
        """
        if Fact("no") in self.facts:
            clause = self.tags.clauses[Fact("no")]
            raise PreferenceError(f"cannot honour {quote(clause)}. {KINDS_OF_WISH}")
        wishes = [wish for key in self.tags.numbers for wish in self._of_number(key)]
        wishes += [wish for fact in self.facts for wish in self._of_fact(fact)]
        wishes += [*self._costs(), *self._merges(), *self._only()]
        _check_agreement([wish for wish in wishes if isinstance(wish, Rule)])
        return tuple(dict.fromkeys(wishes))

    def _members(self, keys: Iterable[str]) -> Names:
        """Give the classes of some names, by the text's own definition where it has one."""
        found: set[str] = set()
        for key in keys:
            defined = self._linked("define", key)
            for name in (self.tags.names[member] for member in defined or [key]):
                if not name.classes:
                    raise UnknownNameError(name.typed)
                found.update(name.classes)
        return tuple(found) if len(found) < 2 else tuple(c for c in self.classes if c in found)

    def _linked(self, label: str, key: str) -> list[str]:
        return [fact.other for fact in self.facts if fact[:2] == (label, key)]

    def _without(self, *sets: Names) -> Names:
        return _minus(self.classes, set().union(*sets))

    def _incomplete(self, fact: Fact) -> IncompleteError:
        labels = [f.label for f in self.tags.chances if f.subject == fact.subject]
        keys = [key for key in fact[1:] if key in self.tags.names] or list(self.tags.names)
        typed = [self.tags.names[key].typed for key in keys if self.tags.names[key].classes]
        return IncompleteError(
            f"unsure what {quote(self.tags.clauses[fact])} asks for. "
            + advice([fact.label, *labels], typed)
        )

    def _of_number(self, key: str) -> Iterator[Wish]:
        about = [fact for fact in self.facts if fact.subject == key]
        kinds = [fact for fact in about if fact.label in NUMBER_KINDS]
        links = [fact for fact in about if fact.label in LINKS]
        labels = {fact.label for fact in kinds}
        # One number can be both a recall and a precision, but not a recall and a miss rate.
        if len(kinds) > 1 and not labels <= {"recall", "precision", "specificity"}:
            raise self._incomplete(kinds[0])
        if links and labels <= {*OVERALL_RATES, "ratio"}:
            raise self._incomplete(links[0])
        for fact in kinds:
            if fact.label in OVERALL_RATES:
                yield self._rate_rule(fact, ())
            elif fact.label in CLASS_RATES:
                yield from (self._rate_rule(fact, classes) for classes in self._sets(fact))
            elif fact.label == "confusion":
                yield self._confusion(fact)
            elif fact.label == "weight":
                yield from self._weights(fact)
            elif fact.label != "ratio":
                first, second = self._sides(fact)
                yield self._cost(fact, first, second, self._value(fact))
                if fact.label == "mixup":
                    yield self._cost(fact, second, first, self._value(fact))

    def _value(self, fact: Fact) -> float:
        number = self.tags.numbers[fact.subject]
        if fact.label in FACTORS:
            if number.form in ("times", "count", "fraction") and (
                number.value or fact.label != "weight"
            ):
                return number.value
            wanted = 'a factor, such as "3 times"'
        else:
            # "Recall 90" is a percentage, but "miss at most 5" could as well be five images.
            is_percent = number.form == "count" and fact.label in _FLOORS and number.value >= 50
            value = number.value / 100 if is_percent else number.value
            if (is_percent or number.form in ("rate", "fraction")) and value <= 1:
                return value
            wanted = 'one rate up to 100%, such as "5%" or "1 in 20"'
        raise IncompleteError(
            f"cannot use the number in {quote(self.tags.clauses[fact])}. Give {wanted}."
        )

    def _rate_rule(self, fact: Fact, classes: Names) -> Rule:
        value = self._value(fact)
        kind = _ONE_MINUS.get(fact.label, fact.label)
        value = round(value if kind == fact.label else 1 - value, 12)
        if kind in ("recall", "precision") and not value:
            raise self._incomplete(fact)
        return Rule(kind, classes, value)

    def _side(self, fact: Fact, side: str) -> Names | None:
        """Give one of a number's two sets, or ``None`` if it is the rest."""
        keys = self._linked(side, fact.subject)
        if (Fact(f"{side}_rest", fact.subject) in self.facts) == bool(keys):
            raise self._incomplete(fact)
        return self._members(keys) if keys else None

    def _sides(self, fact: Fact) -> tuple[Names, Names]:
        first, second = self._side(fact, "first"), self._side(fact, "second")
        excepted = self._members(self._linked("except", fact.subject))
        if not (first or second) or (first and second and set(excepted) - {*first, *second}):
            raise self._incomplete(fact)
        rest = self._without(first or (), second or (), excepted)
        return _minus(first or rest, excepted), _minus(second or rest, excepted)

    def _sets(self, fact: Fact) -> list[Names]:
        """Give the sets that a rate is asked for, one for each rule."""
        key, named = fact.subject, self._side(fact, "first")
        excepted = self._members(self._linked("except", key))
        members = _minus(named or self.classes, excepted)
        if self._linked("second", key) or (named and set(excepted) - set(named)):
            raise self._incomplete(fact)
        if Fact("each", key) in self.facts:
            return [(name,) for name in members]
        if named is None or excepted or Fact("pooled", key) in self.facts:
            sets = [members]
        else:
            sets = [self._members([name]) for name in self._linked("first", key)]
        if (
            any(len(classes) in (0, len(self.classes)) for classes in sets)
            and len(self.classes) > 1
        ):
            raise self._incomplete(fact)
        return sets

    def _confusion(self, fact: Fact) -> Rule:
        """Read "at most 2% of A may be called B", which is a rule only if B is all but A."""
        first, second = self._sides(fact)
        if second != self._without(first):
            raise PreferenceError(
                f"cannot honour {quote(self.tags.clauses[fact])}: it limits one mistake among "
                "several. Limit all the misses of one class, or all the false alarms of the "
                f'other, as in "miss at most 5% of {join_names(first)}" or "at most 5% of the '
                f'other images may be labelled {join_names(second)}".'
            )
        # The two say the same. People speak of missed defects and of false alarms on good parts.
        names = [self.tags.names[key].typed for key in self._linked("second", fact.subject)]
        if not names or _ALL_CLEAR.search(plain(" ".join(names))):
            return Rule("recall", first, round(1 - self._value(fact), 12))
        return Rule("false_alarms", second, self._value(fact))

    def _weights(self, fact: Fact) -> Iterator[Comparison]:
        self._sides(fact)
        if self._linked("except", fact.subject):
            raise self._incomplete(fact)
        more, less = (
            [self._members([key]) for key in self._linked(side, fact.subject)] or [()]
            for side in ("first", "second")
        )
        for pair in ((a, b) for a in more for b in less):
            if pair[0] == pair[1]:
                raise self._incomplete(fact)
            yield Comparison(*pair, self._value(fact), exact=True)

    def _cost(self, fact: Fact, classes: Names, said: Names, value: float) -> Rule:
        if not classes or not said or len({*classes, *said}) < 2:
            raise self._incomplete(fact)
        return Rule("cost", classes, value, said)

    def _of_fact(self, fact: Fact) -> Iterator[Wish]:
        label = fact.label
        if label.startswith("maximise_"):
            yield Rule("maximise", value=label.removeprefix("maximise_"))
        elif label == "absent":
            yield Rule("share", self._members([fact.subject]), 0)
        elif label == "down" and Fact("absent", fact.subject) in self.facts:
            return
        elif label in ("up", "down"):
            named = self._members([fact.subject])
            more, less = (named, ()) if label == "up" else ((), named)
            yield Comparison(more, less, self.tags.factors[fact])
        elif label == "keep":
            # It matters only as an exception: "boost the big cats, but leave lions alone".
            own = set(self.tags.names[fact.subject].classes)
            steered = [f.subject for f in self.facts if f.label in ("up", "down")]
            is_member = own and any(own < set(self._members([key])) for key in steered)
            if is_member and fact.subject not in steered:
                yield Comparison(self._members([fact.subject]), (), 1, exact=True)
        elif label in ("above", "equal"):
            more, less = self._members([fact.subject]), self._members([fact.other])
            if label == "equal":
                yield Comparison(more, less, 1, exact=True)
            else:
                yield Comparison(more, less, _RANK_STEP)

    def _costs(self) -> Iterator[Rule]:
        """Give the costs that have no number, with one rule for each list of names."""
        said = defaultdict(list)
        for fact in self.facts:
            if fact.label.startswith("cost_"):
                said[fact.label, fact.subject].append(fact)
        true = defaultdict(list)
        for (label, _), facts in said.items():
            true[label, self._members(fact.other for fact in facts)].append(facts[0])
        for (label, labelled), facts in true.items():
            factor = self.tags.factors.get(facts[0], 0)
            value = float(f"{1 / factor:.3g}") if label == "cost_down" else factor
            yield self._cost(facts[0], self._members(f.subject for f in facts), labelled, value)

    def _merges(self) -> Iterator[Rule]:
        groups: list[tuple[Fact, set[str]]] = []
        for fact in self.facts:
            if fact.label in ("merge", "whole"):
                members = set(self._members(filter(None, fact[1:])))
                members = members.union(*(group for _, group in groups if group & members))
                groups = [*(group for group in groups if not group[1] & members), (fact, members)]
        kept = [self.tags.names[f.subject].classes for f in self.facts if f.label == "keep"]
        for fact, members in groups:
            if fact.label == "whole":
                members = members.difference(*(own for own in kept if set(own) < members))
            if len(members) < 2:
                raise self._incomplete(fact)
            yield Rule("merge", tuple(name for name in self.classes if name in members))

    def _only(self) -> Iterator[Rule]:
        present = self._members(fact.subject for fact in self.facts if fact.label == "only")
        if present and (absent := self._without(present)):
            yield Rule("share", absent, 0)


def _minus(names: Names, others: Collection[str]) -> Names:
    left_out = set(others)
    return tuple(name for name in names if name not in left_out) if left_out else names


def _check_agreement(rules: list[Rule]) -> None:
    """Refuse two values for one thing, shares of over 100%, and a target for an absent class."""
    shares = [rule for rule in dict.fromkeys(rules) if rule.kind == "share" and rule.value]
    listed = [name for rule in shares for name in rule.classes]
    if len(listed) == len(set(listed)) and (total := sum(r.number for r in shares)) > 1.015:
        raise PreferenceError(
            f"the shares of {join_names(listed, 'and')} add up to {total:.0%}. Lower one of them."
        )
    absent = {name for r in rules if r.kind == "share" and not r.value for name in r.classes}
    seen: dict[tuple[str, Names, Names], Rule] = {}
    for rule in rules:
        other = seen.setdefault((rule.kind, rule.classes, rule.said), rule)
        if other != rule:
            raise IncompleteError(
                f'this asks both "{other.describe()}" and "{rule.describe()}". Keep one of them.'
            )
        if rule.kind in ("recall", "precision") and absent.issuperset(rule.classes):
            raise IncompleteError(
                f'this says that {join_names(rule.classes)} never occurs, and also asks: "'
                f'{rule.describe()}". Keep one of them.'
            )
