import pytest

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.numbers import decimal_mark, parse_number


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (0.5, ["0.5", "0,5", ".5", "+0,500", "50%", "50,0 %", "5e-1", "5,0E-01", "０．５"]),
        (1234.5, ["1,234.5", "1.234,5", "1 234,5", "1\u202f234.5", "1'234.5", "1234,500"]),
        (1234567, ["1,234,567", "1.234.567", "12,34,567", "1234567."]),
        (-2, ["-2", "−2", "-2 €", "$-2"]),
        (None, ["", "-", ".", "%", "nan", "inf", "1,2,3", "1 2", "1_0", "1,234,5", "about 2"]),
    ],
)
def test_numbers_as_people_type_them(value, texts):
    assert [parse_number(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("column", "counts", "value"),
    [
        (["1,500", "0,25"], True, 1.5),
        (["1,500", "0.25"], False, 1500),
        (["1.500", "0,25"], False, 1500),
        (["1.500", "2.000.000"], True, 1500),
        (["1.500", "2"], False, 1.5),
        (["1,500", "2"], True, 1500),
    ],
)
def test_the_column_tells_thousands_from_decimals(column, counts, value):
    assert parse_number(column[0], decimal_mark(column), counts) == value


@pytest.mark.parametrize(("text", "counts"), [("1,500", False), ("1.500", True)])
def test_without_a_clue_they_are_not_guessed(text, counts):
    with pytest.raises(UserError, match=r"Write 1500 or 1\.5000"):
        parse_number(text, decimal_mark([text, "2"]), counts)
