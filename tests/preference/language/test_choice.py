import pytest

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.choice import choose_wishes
from mmpretrain_ipe.preference.language.comparisons import Comparison, class_weights
from mmpretrain_ipe.preference.language.numbers import Number
from mmpretrain_ipe.preference.language.tagger.facts import Fact
from mmpretrain_ipe.preference.language.tagger.tagging import Name, Tags
from mmpretrain_ipe.preference.rules import Rule

CLASSES = ("wolf", "fox", "lynx", "deer")
NAMES = {"a": ("wolf",), "b": ("fox",), "g": ("wolf", "fox", "lynx")}


def choose(chances):
    """Choose from chances such as ``{"recall x": 0.9}``, where x is 90%."""
    names = {key: Name(key, classes, 1) for key, classes in NAMES.items()}
    tags = Tags(names, {"x": Number((0, 3), 0.9, "rate")})
    for fact, chance in chances.items():
        tags.add(Fact(*fact.split()), chance, f"the clause of {fact}")
    return choose_wishes(tags, CLASSES)


@pytest.mark.parametrize(
    ("chances", "rule"),
    [
        ({"miss x": 1, "first x a": 1}, Rule("recall", ("wolf",), 0.1)),
        ({"specificity x": 1, "first x a": 1}, Rule("false_alarms", ("wolf",), 0.1)),
        ({"automate x": 1}, Rule("review", (), 0.1)),
        ({"share x": 1, "first x g": 1, "except x b": 1}, Rule("share", ("wolf", "lynx"), 0.9)),
        ({"whole g": 1, "keep a": 1}, Rule("merge", ("fox", "lynx"))),
        ({"only a": 1, "only b": 1}, Rule("share", ("lynx", "deer"), 0)),
        # Whether one class is pooled makes no difference, so that doubt costs nothing.
        ({"recall x": 1, "first x a": 1, "pooled x": 0.5}, Rule("recall", ("wolf",), 0.9)),
    ],
)
def test_facts_add_up_to_a_rule(chances, rule):
    assert choose(chances) == (rule,)


@pytest.mark.parametrize(
    ("chances", "quoted"),
    [
        ({"recall x": 0.6, "precision x": 0.4, "first x a": 1}, "x"),
        ({"recall x": 1, "first x a": 1, "first x b": 0.45}, "first x b"),
        ({"recall x": 1}, "recall x"),
        ({"up a": 1, "review x": 0.45}, "review x"),
        ({"up a": 1, "no": 0.45}, "no"),
    ],
)
def test_a_doubt_that_matters_is_refused_and_quoted(chances, quoted):
    with pytest.raises(PreferenceError, match=f'unsure what "the clause of [a-z ]*{quoted}"'):
        choose(chances)


def test_chained_ratios_multiply_and_a_circle_is_refused():
    chain = [Comparison(("a",), ("b",), 3, True), Comparison(("b",), ("c",), 2, True)]
    assert class_weights(chain) == {"a": 6, "b": 2}
    with pytest.raises(PreferenceError, match="both more and less"):
        class_weights([*chain, Comparison(("c",), ("a",), 5)])
