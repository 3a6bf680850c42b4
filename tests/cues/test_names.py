import pytest

from mmpretrain_ipe.cues.names import NameIndex, check_meaningful, in_words
from mmpretrain_ipe.errors import UserError


def test_imagenet_ids_become_words():
    ids = ["n15075141", "n01440764", *(f"n02{number:06}" for number in range(998))]
    check_meaningful(ids)
    assert in_words(ids)[:3] == ["toilet tissue", "tench", "goldfish"]
    with pytest.raises(UserError, match="n15075141"):
        check_meaningful(ids[:100])


def test_digits_are_names_but_class_numbers_are_not():
    check_meaningful(list("0123456789"))
    with pytest.raises(UserError, match="in words"):
        check_meaningful([str(number) for number in range(100)])
    with pytest.raises(UserError, match="Aves/2761"):
        check_meaningful(["Aves/2761", "Plantae/7477"])


def test_an_exact_name_wins_over_a_loose_one():
    index = NameIndex(["Cardigan", "cardigan", "glass", "glasses"])
    names = ["Cardigan", "cardigan", "GLASS", "Glasses", "mug"]
    assert [index.find(name) for name in names] == [0, 1, 2, 3, None]
