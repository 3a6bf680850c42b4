"""Scoring a reader on operating wishes with known rules."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.fileio.text import read_text
from mmpretrain_ipe.preference.language import Classes
from mmpretrain_ipe.preference.language.scoring import Read, Scores
from mmpretrain_ipe.preference.preference import Preference

Case = Mapping[str, Any]


def read_class_sets(path: str | Path) -> dict[str, Classes]:
    """Read a JSON file that maps the name of each set to its classes."""
    try:
        sets = json.loads(read_text(path))
    except json.JSONDecodeError:
        sets = None
    if not isinstance(sets, dict) or not all(isinstance(v, dict | list) for v in sets.values()):
        raise UserError(f'{path}: expected {{"skin": {{"mel": ["melanoma"], "nv": []}}}}.')
    return sets


def score_rules(read: Read, cases: Sequence[Case], sets: Mapping[str, Classes]) -> Scores:
    """Score ``read`` on the cases. A reading is right if it has every wanted part and no other."""
    scores = Scores()
    for case in cases:
        if case.get("set") not in sets:
            raise UserError(
                f"no classes are given for the set {case.get('set')}. Add --classes FILE."
            )
        classes = sets[case["set"]]
        try:
            got = scores.timed(read, case["text"], classes)
        except PreferenceError as error:
            accepted, right, reading = False, bool(case.get("refuse")), f"refused: {error}"
        else:
            accepted, reading = True, f"ACCEPTED: {got.describe()}"
            right = not case.get("refuse") and _is_right(got, case, list(classes))
        scores.outcomes["exactly right"].append(right)
        scores.outcomes[f"exactly right: {case.get('kind', 'plain')}"].append(right)
        scores.outcomes["accepted with a wrong part"].append(accepted and not right)
        if not right:
            want = {key: case[key] for key in ("rules", "more", "refuse") if key in case}
            scores.mistakes.append(f"{case['text']}\n    want {json.dumps(want)}\n    {reading}")
    return scores


def _is_right(got: Preference, case: Case, classes: list[str]) -> bool:
    wanted = dict(claim for rule in case.get("rules", ()) for claim in _claims(rule, classes))
    found = dict(claim for rule in got.rules for claim in _claims(vars(rule), classes))
    return (
        not got.tilts
        and wanted.keys() == found.keys()
        and all(_is_value(found[key], value) for key, value in wanted.items())
        and _has_weights(got, case.get("more", ()), classes)
    )


def _claims(rule: Mapping[str, Any], classes: list[str]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Break a rule into parts that are the same however the rule is put."""
    kind, names, value = rule["kind"], frozenset(rule.get("classes", ())), rule.get("value")
    if kind == "cost":
        yield from (((kind, a, b), value) for a, b in product(names, rule["said"]) if a != b)
    elif kind == "share" and value == 0:
        yield from (((kind, name), 0) for name in names)
    elif kind == "false_alarms":
        yield ("recall", frozenset(classes) - names), 1 - rule["value"]
    else:
        yield (kind, names), value


def _is_value(got: Any, wanted: Any) -> bool:
    if wanted in ("up", "down"):
        return bool(got > 1 if wanted == "up" else got < 1)
    if isinstance(wanted, int | float):
        return math.isclose(got, wanted, rel_tol=1e-3, abs_tol=1e-9)
    return bool(got == wanted)


def _has_weights(got: Preference, more: Sequence[Sequence[Any]], classes: list[str]) -> bool:
    """Whether each ``[A, B, ratio]`` holds, and all the other classes weigh the same."""
    named = {name for pair in more for name in pair[:2]}
    weights = {name: got.class_weights.get(name, 1.0) for name in classes}
    # The factor that comes with a recall target is no wish of its own.
    others = {weights[name] for name in set(classes) - named - got.recall_targets.keys()}
    weights["*"] = min(others, default=1.0)
    return len(others) <= 1 and all(
        _is_value(weights[a] / weights[b], ratio or "up") for a, b, ratio in more
    )
