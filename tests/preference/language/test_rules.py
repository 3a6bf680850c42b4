import numpy as np
import pytest

from mmpretrain_ipe import Steerer
from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language import read_sentence
from mmpretrain_ipe.preference.language.refusals import WORDINGS
from mmpretrain_ipe.preference.language.rule_scoring import read_class_sets, score_rules
from mmpretrain_ipe.preference.language.scoring import HELD_OUT, direction, read_cases
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.rules import Rule

SKIN = {
    "mel": ["melanoma", "cancer"],
    "bcc": ["cancer"],
    "akiec": ["cancer"],
    "nv": ["naevus"],
    "df": [],
}
TILE = ["MT_Blowhole", "MT_Break", "MT_Crack", "MT_Fray", "MT_Free", "MT_Uneven"]
WILD = ["wolf", "fox", "lynx", "deer", "dog"]
SHOP = ["Leek", "Lemon", "Melon", "Milk"]
CANCERS = ("mel", "bcc", "akiec")


@pytest.mark.parametrize(
    ("text", "classes", "rules"),
    [
        ("when it says nv it must be right 95% of the time", SKIN, [("precision", ["nv"], 0.95)]),
        (
            "calling a melanoma a naevus is 20 times worse than the reverse",
            SKIN,
            [("cost", ["mel"], 20, ["nv"])],
        ),
        ("don't reject more than 5% of MT_Free", TILE, [("recall", ["MT_Free"], 0.95)]),
        ("treat wolf and dog as one class", WILD, [("merge", ["wolf", "dog"])]),
        ("catch 19 out of 20 cancers", SKIN, [("recall", CANCERS, 0.95)]),
        ("catch 95% of cancers (mel, bcc and akiec)", list(SKIN), [("recall", CANCERS, 0.95)]),
        ("miss at most one wolf in fifty", WILD, [("recall", ["wolf"], 0.98)]),
        (
            "catch 90% of wolves, and review at most 10% of images",
            WILD,
            [("recall", ["wolf"], 0.9), ("review", [], 0.1)],
        ),
        ("Catch 80% of 7", list("0123456789"), [("recall", ["7"], 0.8)]),
        ("Send at most 10% to a person", WILD, [("review", [], 0.1)]),
    ],
)
def test_rules_are_read_exactly(text, classes, rules):
    preference = read_sentence(text, classes)
    assert set(preference.rules) == {Rule(*rule) for rule in rules}
    assert not preference.describe_weights()


@pytest.mark.parametrize(
    ("text", "classes", "order"),
    [
        ("never miss a wolf even when 70% hidden", WILD, ["wolf", "fox"]),
        ("lynx is more important than deer but less than wolf", WILD, ["wolf", "lynx", "deer"]),
        ("never miss anything except leek", SHOP, ["Milk", "Leek"]),
        ("do not flag lemon unless you are sure", SHOP, ["Milk", "Lemon"]),
    ],
)
def test_importance_gives_an_order_and_no_rule(text, classes, order):
    preference = read_sentence(text, classes)
    weights = [preference.class_weights.get(name, 1) for name in order]
    assert weights == sorted(set(weights), reverse=True)
    assert not preference.rules and set(preference.class_weights) <= set(order)


def test_a_stated_ratio_is_exact():
    weights = read_sentence("wolves matter three times as much as foxes", WILD).class_weights
    assert weights == {"wolf": 3}


@pytest.mark.parametrize(
    ("text", "classes", "cause"),
    [
        ("never miss a defect", TILE, 'no class "defect".*--names'),
        ("don't merge wolf and dog", WILD, 'cannot honour "don\'t merge wolf and dog"'),
        ("wolf 90", WILD, "does not say what its number is"),
        ("we have too few lynx photos", WILD, "we have too few lynx photos"),
    ],
)
def test_what_is_no_clear_wish_is_refused(text, classes, cause):
    with pytest.raises(PreferenceError, match=cause):
        read_sentence(text, classes)


def test_a_wish_after_much_other_text_is_kept():
    story = "The cameras were put up along the river last spring and are checked by a student. "
    preference = read_sentence(story * 12 + "Catch 90% of the wolves.", WILD)
    assert preference.rules == (Rule("recall", ("wolf",), 0.9),)


@pytest.mark.parametrize("kind", WORDINGS)
def test_each_advised_wording_is_read_as_its_kind(kind):
    preference = read_sentence(WORDINGS[kind].format(a="lynx", b="deer"), WILD)
    weight = preference.class_weights.get("lynx", 1)
    found = [
        f"maximise_{rule.value}" if rule.kind == "maximise" else rule.kind
        for rule in preference.rules
    ] or ["up" if weight > 1 else "down" if weight < 1 else direction(preference)]
    assert found == [{"miss": "recall", "absent": "share", "weight": "up"}.get(kind, kind)]


def test_a_steerer_takes_a_sentence_with_groups_and_explains_it():
    random = np.random.default_rng(0)
    labels = random.integers(len(SKIN), size=2000)
    scores = random.normal(size=(2000, len(SKIN))) + 2 * np.eye(len(SKIN))[labels]
    policy = Steerer(SKIN).fit(scores, labels).steer("catch 95% of cancers")
    assert "of 100 images that are mel, bcc or akiec, at least 95 are" in policy.explanation[1]
    assert np.isin(policy.predict(scores[labels < 3]), CANCERS).mean() >= 0.95


def test_development_wishes_meet_the_bar():
    cases = read_cases(HELD_OUT / "rules_dev.jsonl")[::3]
    scores = score_rules(read_sentence, cases, read_class_sets(HELD_OUT / "rules_classes.json"))
    assert scores.share("exactly right") >= 0.85
    assert scores.share("accepted with a wrong part") <= 0.03


@pytest.mark.parametrize(
    ("reading", "is_right"),
    [
        (Preference(class_weights={"a": 3}, rules=[Rule("false_alarms", ("a",), 0.1)]), True),
        (Preference(class_weights={"a": 3}, rules=[Rule("recall", ("b", "c"), 0.9)]), True),
        (Preference(class_weights={"a": 4}, rules=[Rule("false_alarms", ("a",), 0.1)]), False),
        (Preference(class_weights={"a": 3}, rules=[Rule("precision", ("a",), 0.9)]), False),
        (Preference(class_weights={"a": 3}), False),
        (Preference((1, 2, 4), {"a": 3}, rules=[Rule("false_alarms", ("a",), 0.1)]), False),
    ],
)
def test_only_a_whole_reading_scores_as_right(reading, is_right):
    wanted = {"kind": "false_alarms", "classes": ["a"], "value": 0.1}
    case = {"set": "s", "text": "", "rules": [wanted], "more": [["a", "*", 3]]}
    scores = score_rules(lambda *_: reading, [case], {"s": ["a", "b", "c"]})
    assert scores.outcomes["exactly right"] == [is_right]
    assert scores.outcomes["accepted with a wrong part"] == [not is_right]
