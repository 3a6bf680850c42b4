from unicodedata import normalize

import pytest

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.utils.class_names import ClassIndex

CLASSES = [
    *("A", "A-", "A+", "HER2+", "HER2-", "-20C", "20C", ".22", "C", "C#", "#1 Grade", "🍎", "❤️"),
    *("rose", "rosé", "Cardigan", "cardigan", "Red_Fox", "St. John's wort", "1-2", "1.5", "007"),
    *("ER- PR+", "काम"),
]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        *((name, name) for name in CLASSES),
        *[("a", "A"), ("a−", "A-"), ("Ａ＋", "A+"), ("her2 +", "HER2+"), ("HER-2-", "HER2-")],
        *[("-20 c", "-20C"), ("20 c", "20C"), ("c#", "C#"), ("#1_grade", "#1 Grade"), ("❤", "❤️")],
        *[(normalize("NFD", "rosé"), "rosé"), ("ROSÉ", "rosé"), (" cardigan ", "cardigan")],
        *[("red fox", "Red_Fox"), ("red-fox", "Red_Fox"), ("RedFox", "Red_Fox"), ("7", "007")],
        *[("st john’s wort", "St. John's wort"), ("1_2", "1-2"), ("er-_pr+", "ER- PR+")],
        *((text, None) for text in ("", " ", "_", "-", "🍐", "HER2", "22", "+20C", "1 Grade")),
        *((text, None) for text in ("rosè", "12", "15", "1 5", "ER PR+", "कम")),
    ],
)
def test_form_case_and_separators_are_overlooked_but_signs_count(text, found):
    index = ClassIndex(CLASSES)
    assert index.find(text) == found
    assert index.members(text) == ((found,) if found else ())


@pytest.mark.parametrize("method", [ClassIndex.find, ClassIndex.members])
def test_a_tie_is_refused(method):
    with pytest.raises(UserError, match='"Cardigan" or "cardigan"'):
        method(ClassIndex(CLASSES), "CARDIGAN")


def test_other_names_and_groups():
    index = ClassIndex({"mel": ["melanoma", "Cancer"], "bcc": ["cancer"], "nv": []})
    assert index.classes == ("mel", "bcc", "nv")
    assert index.find("Melanoma") == "mel"
    assert index.members("cancer") == index.members("CANCER") == ("mel", "bcc")
    assert index.closest("melanomma", n=1) == ["mel"]
    with pytest.raises(UserError, match='"mel" or "bcc"'):
        index.find("cancer")


def test_a_group_may_bear_the_name_of_one_of_its_classes():
    index = ClassIndex({"crack": [], "hairline": ["crack"], "good": []})
    assert index.find("crack") == "crack"
    assert index.members("Crack") == ("crack", "hairline")
