import pytest

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio import tables
from mmpretrain_ipe.fileio.tables import Row, read_rows


def read(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_rows(path)


@pytest.mark.parametrize(
    "text",
    [
        'name,weight\n"leek, ねぎ",2\n',
        '\ufeffname,weight\r\n"leek, ねぎ",2',
        'name,weight\r"leek, ねぎ",2\r',
        "name;weight\nleek, ねぎ;2\n",
        "name\tweight\nleek, ねぎ\t2\n",
        "sep=|\nname|weight\nleek, ねぎ|2\n",
        '\n name , weight ,,\n,,,\n  \n "leek, ねぎ" , 2 ,,\n\n',
        ";name;weight\n;leek, ねぎ;2\n",
        '"name";"weight"\n"leek, ねぎ";"2"\n',
    ],
)
def test_every_way_of_saving_gives_the_same_cells(tmp_path, text):
    assert [row.cells for row in read(tmp_path, text)] == [["name", "weight"], ["leek, ねぎ", "2"]]


@pytest.mark.parametrize(
    ("text", "cells"), [("leek;1,5", ["leek", "1,5"]), ('a,"b;c"', ["a", "b;c"]), ("a b", ["a b"])]
)
def test_a_separator_inside_a_cell_is_not_taken_for_the_tables(tmp_path, text, cells):
    assert read(tmp_path, text) == [Row(1, cells)]


def test_rows_know_their_line(tmp_path):
    rows = read(tmp_path, 'sep=,\n\na,"two\nlines"\nb\n')
    assert rows == [Row(3, ["a", "two\nlines"]), Row(5, ["b"])]
    assert rows[1].cell(1) == ""


def test_an_empty_file_has_no_rows(tmp_path):
    assert read(tmp_path, "") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("café,1".encode("cp1252"), "not UTF-8"),
        ("a,1".encode("utf-16"), "not UTF-8"),
        ('a,1\nb,"2\nc,3\n', "line 2: a quote is never closed"),
        ("a," + "b" * 200_000, "line 1"),
    ],
    ids=["cp1252", "utf-16", "quote", "long"],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_missing_or_oversized_file(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="No such file"):
        read_rows(tmp_path / "missing.csv")
    monkeypatch.setattr(tables, "MAX_BYTES", 5)
    with pytest.raises(UserError, match="limit"):
        read(tmp_path, "a,b,c,d")
