"""What the tagger can say about a sentence.

A reading is a set of yes-or-no facts. "Catch 95% of wolves" is two of them: the number is a
``recall``, and the wolves are that number's ``first`` set of classes.
"""

from typing import NamedTuple

from mmpretrain_ipe.preference.rules import OBJECTIVES

#: What a number can be. ``miss``, ``wrong``, ``specificity``, ``automate`` and ``error`` are one
#: minus the kind before them, and ``confusion`` is the rate of one mistake. A ``ratio`` is
#: between frequent and rare classes.
CLASS_RATES = ("recall", "miss", "precision", "wrong", "false_alarms", "specificity", "share")
OVERALL_RATES = ("review", "automate", "accuracy", "error")
FACTORS = ("cost", "mixup", "weight", "ratio")
NUMBER_KINDS = (*CLASS_RATES, "confusion", *OVERALL_RATES, *FACTORS)
#: How a number's sets are formed. A ``rest`` is all the classes that are not named.
SHAPES = ("pooled", "each", "first_rest", "second_rest")
#: What can be asked of a name with no number. ``whole`` merges the members of a group.
NAME_KINDS = ("up", "down", "keep", "absent", "only", "whole")
#: From a number to a name.
LINKS = ("first", "second", "except")
#: From one name to another.
RELATIONS = ("cost_up", "cost_down", "cost_free", "above", "equal", "merge", "define")
#: What a clause can be: a wish that cannot be honoured, a wish about frequent or rare classes,
#: or something to maximise.
PARTS = ("no", "groups", *(f"maximise_{objective}" for objective in OBJECTIVES))

SINGLE = (*NUMBER_KINDS, *SHAPES, *NAME_KINDS)
PAIRED = (*LINKS, *RELATIONS)


class Fact(NamedTuple):
    """A label on the sentence, on one of its names or numbers, or on a pair of them."""

    label: str
    subject: str = ""
    other: str = ""
