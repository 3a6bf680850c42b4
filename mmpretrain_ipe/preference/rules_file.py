"""A preference as plain data: a list of rules in Python, or a YAML file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import yaml

from mmpretrain_ipe.errors import PreferenceError, UserError
from mmpretrain_ipe.fileio.numbers import parse_number
from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.fileio.text import read_text
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.rules import Rule

MAX_CHARACTERS = 10**6
_RULE_KEYS = ("kind", "classes", "value", "said")
_KEYS = ("text", "vector", "class_weights", "class_mix", "rules")
_SPELLINGS = {"maximize": "maximise", "false_alarm": "false_alarms"}
_FENCE = re.compile("^```.*", re.MULTILINE)
_EXAMPLE = "{kind: recall, classes: [wolf], value: 0.9}"


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as text, since YAML would turn classes such as ``no`` into values."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(None, None, "a key is given twice", node.start_mark)
        return mapping


class _AliasFreeLoader(_TextLoader):
    """A few hundred bytes of nested aliases can stand for gigabytes."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise PreferenceError("it has a YAML alias (*name). Write it out.")
        return super().compose_node(parent, index)


def read_rules(path: str | Path) -> Preference:
    """Read a YAML file: a list of rules, or the mapping that :func:`save_rules` writes."""
    try:
        text = read_text(path)
    except UserError as error:
        raise PreferenceError(str(error)) from error
    return parse_rules(text, path)


def parse_rules(text: str, path: str | Path, aliases: bool = True) -> Preference:
    """Read the text of a rules file.

    Args:
        path: Only names it in messages.
        aliases: Whether to allow YAML aliases, which a stranger's text must not have.
    """
    if len(text) > MAX_CHARACTERS:
        raise PreferenceError(
            f"{path} is over the limit of {MAX_CHARACTERS:,} characters. Give costs as a table."
        )
    try:
        loader = _TextLoader if aliases else _AliasFreeLoader
        # Text from a chat or a web page comes with code fences and no-break spaces.
        data = yaml.load(_FENCE.sub("", text).replace("\xa0", " ").expandtabs(2), loader)
        if not data:
            raise PreferenceError(f"there are no rules. Write a list of them, such as - {_EXAMPLE}")
        return from_plain(data)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise PreferenceError(f"{path}, line {line}: {error.problem}. Correct the YAML.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise PreferenceError(f"{path} is not YAML. Write rules such as - {_EXAMPLE}") from error
    except PreferenceError as error:
        raise PreferenceError(f"{path}: {error}") from error


def save_rules(preference: Preference, path: str | Path) -> None:
    """Write a file that gives the same preference without the sentence reader."""
    with writing(path) as partial:
        partial.write_text(rules_text(preference), encoding="utf-8")


def rules_text(preference: Preference) -> str:
    """The text of that file."""
    return yaml.safe_dump(
        to_plain(preference), sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def to_plain(preference: Preference) -> dict[str, Any]:
    """A preference as dictionaries, lists, text and numbers, without its empty parts."""
    uniform = max(preference.vector) == min(preference.vector)
    weights = {name: float(weight) for name, weight in preference.class_weights.items()}
    rules = [
        _filled(kind=rule.kind, classes=list(rule.classes), said=list(rule.said), value=rule.value)
        for rule in preference.rules
    ]
    return _filled(
        text=preference.text,
        vector=None if uniform and (weights or rules) else list(preference.vector),
        **{"class_mix" if preference.weights_are_mix else "class_weights": weights},
        rules=rules,
    )


def _filled(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value or value == 0}


def from_plain(data: Any) -> Preference:
    """Build a preference from one rule, a list of rules, or what :func:`to_plain` gives."""
    if isinstance(data, Rule) or (isinstance(data, Mapping) and "kind" in map(_word, data)):
        data = [data]
    if not isinstance(data, Mapping):
        data = {"rules": data}
    entries = _entries(data, _KEYS, "a preference")
    if "class_mix" in entries and "class_weights" in entries:
        raise PreferenceError("give class_mix or class_weights, not both. Use share rules instead.")
    weights = entries.get("class_mix") or entries.get("class_weights") or {}
    rules, vector = entries.get("rules") or [], entries.get("vector") or (1, 1, 1)
    if not isinstance(weights, Mapping):
        raise PreferenceError("weights by class are a mapping, such as {wolf: 5, bus: 0.2}.")
    if not isinstance(rules, list | tuple) or not isinstance(vector, list | tuple):
        raise PreferenceError(f"rules are a list of entries such as {_EXAMPLE}, and a vector too.")
    return Preference(
        tuple(_number(weight, "the vector") for weight in vector),  # type: ignore[arg-type]
        {str(name): _number(weight, f"the weight of {name}") for name, weight in weights.items()},
        text=str(entries["text"]) if entries.get("text") else None,
        rules=[_rule(rule, number) for number, rule in enumerate(rules, 1)],
        weights_are_mix="class_mix" in entries,
    )


def _rule(data: Any, number: int) -> Rule:
    if isinstance(data, Rule):
        return data
    if not isinstance(data, Mapping):
        raise PreferenceError(f"rule {number} is not a mapping. Write it like {_EXAMPLE}.")
    entries = _entries(data, _RULE_KEYS, f"rule {number}")
    kind, value = _word(entries.get("kind", "")), entries.get("value")
    kind = _SPELLINGS.get(kind, kind)
    if isinstance(value, str) and value.lower() in ("", "null", "~"):
        value = None
    if isinstance(value, str):
        value = _word(value) if kind == "maximise" else _number(value, f"rule {number}'s value")
    return Rule(kind, _names(entries.get("classes")), value, _names(entries.get("said")))


def _entries(data: Mapping[Any, Any], keys: Sequence[str], what: str) -> dict[str, Any]:
    entries = {_word(key): value for key, value in data.items()}
    if unknown := [key for key in data if _word(key) not in keys]:
        weights = ' Give weights as {"class_weights": {name: weight}}.' * (keys is _KEYS)
        raise PreferenceError(f"{what} has no entry {unknown[0]}. Use {', '.join(keys)}.{weights}")
    return entries


def _names(value: Any) -> tuple[str, ...]:
    if value is None or (isinstance(value, str) and value in ("", "null", "~")):
        return ()
    names = [value] if isinstance(value, str | int | float) else list(value)
    if any(isinstance(name, list | Mapping) for name in names):
        raise PreferenceError("a rule's classes are a list of names, such as [wolf, fox].")
    return tuple(map(str, names))


def _word(text: Any) -> str:
    return "_".join(normalize("NFKC", str(text)).casefold().rstrip(".").replace("-", " ").split())


def _number(value: Any, what: str) -> float:
    try:
        number = parse_number(value) if isinstance(value, str) else float(value)
    except UserError as error:
        raise PreferenceError(f"{what}: {error}") from error
    except TypeError:
        number = None
    if number is None:
        raise PreferenceError(f"{what} is {value!r}, which is not a number. Correct it.")
    return number
