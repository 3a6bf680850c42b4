from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.scoring import score
from mmpretrain_ipe.preference.preference import Preference

READINGS = {
    "head": Preference((5, 2, 1)),
    "tail": Preference((1, 2, 5)),
    "TAIL": Preference((1, 5, 25)),
    "wolf": Preference(class_weights={"wolf": 5, "bus": 0.2}),
}


def read(text, _classes):
    if text not in READINGS:
        raise PreferenceError("unreadable")
    return READINGS[text]


def test_each_measure_counts_what_it_says():
    cases = [
        {"text": "tail", "want": "tail"},
        {"text": "head", "want": "tail"},
        {"text": "?", "want": "tail", "kind": "negation"},
        {"text": "?", "want": "refuse"},
        {"text": "head", "want": "refuse"},
        {"text": "?", "want": "tail", "kind": "language"},
        {"text": "head", "want": "tail", "kind": "language"},
        {"text": "TAIL", "weaker": "tail", "want": "tail"},
        {"text": "tail", "weaker": "tail", "want": "tail"},
        {"text": "TAIL", "weaker": "?", "want": "tail"},
        {"text": "wolf", "want": {"up": ["wolf"], "down": ["bus"]}, "kind": "classes"},
        {"text": "wolf", "want": {"up": ["wolf"], "down": []}, "kind": "classes"},
        {
            "text": "wolf",
            "want": {"up": ["wolf"], "down": ["bus"], "group": "tail"},
            "kind": "mixed",
        },
    ]
    scores = score(read, cases, ())
    assert scores.outcomes == {
        "direction right": [True, False, False],
        "direction right, or as a rule": [True, False, False],
        "direction right: plain": [True, False],
        "direction right: negation": [False],
        "opposite direction accepted": [False, True, False],
        "refused when it should be": [True, False],
        "other language refused or right": [True, False],
        "stronger wording is stronger": [True, False, False],
        "named classes right": [True, False, False],
        "named classes right, or as a rule": [True, False, False],
        "named classes right: classes": [True, False],
        "named classes right: mixed": [False],
    }
    assert len(scores.mistakes) == 8
