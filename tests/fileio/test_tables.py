import pytest
from openpyxl import Workbook

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio import text, workbooks
from mmpretrain_ipe.fileio.numbers import is_number
from mmpretrain_ipe.fileio.rows import Row
from mmpretrain_ipe.fileio.tables import read_table


def table_in(path):
    return read_table(
        path, lambda row: any(map(is_number, row.cells)), {"name", "weight"}.__contains__
    )


def read(tmp_path, content):
    """Give the header, if there is one, and the rows below it."""
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    table = table_in(path)
    return [table.header, *table.rows] if table.header.cells else table.rows


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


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
        "```csv\nname;weight\nleek, ねぎ;2\n```\n",
        "| name | weight |\n|---|--:|\n| leek, ねぎ | 2 |\n",
        "Harvest\nSorted by;weight\n\nCrop;Harvest\nname;weight\n;(kg)\nleek, ねぎ;2\nname;weight",
    ],
)
def test_every_way_of_saving_gives_the_same_cells(tmp_path, text):
    assert [row.cells for row in read(tmp_path, text)] == [["name", "weight"], ["leek, ねぎ", "2"]]


@pytest.mark.parametrize(
    ("text", "cells"), [("leek;1,5", ["leek", "1,5"]), ('a,"b;c"', ["a", "b;c"])]
)
def test_a_separator_inside_a_cell_is_not_taken_for_the_tables(tmp_path, text, cells):
    assert read(tmp_path, text) == [Row(1, cells)]


def test_rows_know_their_line(tmp_path):
    rows = read(tmp_path, 'sep=,\n\n1,"two\nlines"\nb\n')
    assert rows == [Row(3, ["1", "two\nlines"]), Row(5, ["b"])]
    assert rows[1].cell(1) == ""


def test_an_empty_file_has_no_rows(tmp_path):
    assert read(tmp_path, "") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\xff", "not UTF-8"),
        ('a,1\nb,"2\nc,3\n', "line 2: a quote is never closed"),
        ("a," + "b" * 200_000, "line 1"),
    ],
    ids=["binary", "quote", "long"],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_missing_or_oversized_file(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="No such file"):
        table_in(tmp_path / "missing.csv")
    monkeypatch.setattr(text, "MAX_BYTES", 5)
    with pytest.raises(UserError, match="limit"):
        read(tmp_path, "a,b,c,d")


@pytest.mark.parametrize("name", ["Größe", "piña", "Ø12", "5 €", "œuf", "John’s"])
@pytest.mark.parametrize(
    ("encoding", "logged"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16"), ("utf-8-sig", "")]
)
def test_excels_encodings_are_read_and_named(tmp_path, caplog, name, encoding, logged):
    assert read(tmp_path, f"{name}\t2\r\n".encode(encoding)) == [Row(1, [name, "2"])]
    assert logged in caplog.text if logged else not caplog.text


def test_one_accent_at_the_end_of_a_long_file_is_read(tmp_path):
    content = ("leek,2\n" * 40_000 + "pêche,2\n").encode("cp1252")
    assert read(tmp_path, content)[-1].cells == ["pêche", "2"]


def test_a_workbook_gives_the_cells_that_excel_shows(tmp_path):
    path = tmp_path / "table.XLSX"
    rows = [[], [None, "name", "weight"], [None, 3, 0.1 + 0.2], [None, None, 2]]
    book = workbook(path, about=[["Made by", "me"]], data=rows)
    book["data"].merge_cells("B3:B4")
    book.save(path)
    table = table_in(path)
    assert table.header == Row(2, ["name", "weight"])
    assert table.rows == [Row(3, ["3", "0.3"]), Row(4, ["3", "2"])]


def test_no_sheet_is_dropped_unless_it_is_hidden(tmp_path, monkeypatch):
    path = tmp_path / "table.xlsx"
    book = workbook(path, May=[["leek", 1]], June=[["pear", 2]])
    with pytest.raises(UserError, match='"May" and "June"'):
        table_in(path)
    book["May"].sheet_state = "hidden"
    book.save(path)
    assert table_in(path).rows == [Row(1, ["pear", "2"])]
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(UserError, match="limit"):
        table_in(path)
