import pytest

from mmpretrain_ipe.preference.language.numbers import find_numbers


@pytest.mark.parametrize(
    ("text", "value", "form"),
    [
        ("at least 99.8%.", 0.998, "rate"),
        ("92,5 % recall", 0.925, "rate"),
        ("ninety-nine point five per cent", 0.995, "rate"),
        ("half a percent", 0.005, "rate"),
        ("19 out of 20", 0.95, "rate"),
        ("one in fifty", 0.02, "rate"),
        ("97 times in a hundred", 0.97, "rate"),
        ("one cracked tile in 2,000", 0.0005, "rate"),
        ("of every 200 wolves, find 190", 0.95, "rate"),
        ("every fifth", 0.2, "rate"),
        ("500 ppm", 0.0005, "rate"),
        ("three quarters", 0.75, "fraction"),
        ("recall=.95", 0.95, "fraction"),
        ("¾", 0.75, "fraction"),
        ("twice", 2, "times"),
        ("two and a half times", 2.5, "times"),
        ("1.5x", 1.5, "times"),
        ("twentyfold", 20, "times"),
        ("12:1", 12, "times"),
        ("two hundred and fifty", 250, "count"),
        ("90-95%", 0, "vague"),
        ("between 5 and 10 percent", 0, "vague"),
        ("-5%", 0, "vague"),
        ("$500", 0, "vague"),
    ],
)
def test_a_number_is_read_exactly(text, value, form):
    assert [(number.value, number.form) for number in find_numbers(text)] == [(value, form)]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("from 60 to 90%", [60, 0.9]),
        ("0.95 in 2025", [0.95, 2025]),
        ("a cost of 20 for wolf and 5 for fox", [20, 5]),
        ("someone often tends to SKU4471", []),
    ],
)
def test_neighbours_are_not_joined_into_one_number(text, values):
    assert [number.value for number in find_numbers(text)] == values
