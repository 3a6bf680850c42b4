from pathlib import Path

import pytest

from mmpretrain_ipe.datasets.sources import FileSource
from mmpretrain_ipe.errors import UserError

LABELS = ["leek", "leek", "red pear", "red pear"]


@pytest.fixture
def table(photos):
    """Write a CSV with a row for each of four images, from a header and a pattern."""
    root = photos({"ä b": 4})

    def write(header, pattern, footer="", labels=LABELS):
        rows = [
            pattern.format(
                path=f"ä b/{row:03d}.png", stem=f"{row:03d}", label=label, row=row, id=row // 2
            )
            for row, label in enumerate(labels)
        ]
        text = "\n".join([header, *rows, footer]).replace("ROOT", str(root))
        (root / "labels.csv").write_text(text, encoding="utf-8")
        return root / "labels.csv"

    return write


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("path,label", "{path},{label}"),
        ("", "{path},{label}"),
        ("", "{label}\t{path}"),
        ("\ufeffBild;Art\r", "{path};{label}\r\n;\r"),
        ("Survey, 2024\n\nFile Name,Class", " {path} , {label} "),
        (",filename,photographer,Species", "{row},{path},p{id},{label}"),
        ("no,Bild,Jahr,Art", "{row},{path},2024,{label}"),
        ("image,class_id,class_name", "{path},{id},{label}"),
        ("image,mask,label", "{path},masks/{stem}.png,{label}"),
        ("path,label", "ä b\\{stem}.png,{label}"),
        ("path,label", "ROOT/{path},{label}"),
        ("path,label", "./ä b/{stem}.PNG,{label}"),
        ("path,label", "{stem}.png,{label}"),
        ("lesion_id,image_id,dx", "l{row},{stem},{label}"),
        ("id,label", "{stem},{label}"),
        ("id,image_id,label", "{row},{stem},{label}"),
        ("path,label,split", "{path},{label},Train"),
    ],
)
def test_every_form_gives_the_same_samples(table, load, header, pattern):
    splits = load(FileSource(table(header, pattern)))
    assert splits.classes == ("leek", "red pear")
    assert [Path(path).name for path in splits.train.images] == [f"00{i}.png" for i in range(4)]
    assert splits.train.labels.tolist() == [0, 0, 1, 1]


def test_paths_may_start_from_the_current_folder(table, monkeypatch):
    file = table("", "my photos/{path},{label}")
    monkeypatch.chdir(file.parent.parent)
    assert len(FileSource(file).load().train) == 4


def test_numeric_labels_are_names(table, load):
    file = table("", "{path},{label}", labels=["7", "7.0", "10", "１０"])
    assert load(FileSource(file)).classes == ("10", "7")


@pytest.mark.parametrize("header", ["path,label,split", "path,label,Teil", ""])
def test_a_split_column(table, load, header):
    file = table(header, "{path},{label}", labels=["a,train", "b,TRAIN", "b,valid", "b,test"])
    splits = load(FileSource(file))
    assert [part.labels.tolist() for part in (splits.train, splits.val, splits.test)] == [
        [0, 1],
        [1],
        [1],
    ]
    Path(splits.train.images[0]).unlink()
    assert FileSource(file).load_test(splits.classes, splits.seen)[0].images == splits.test.images


def test_rows_that_cannot_be_used_are_noted(table, load):
    splits = load(
        FileSource(table("path,label", "{path},{label}", "x.png,NaN\nTotal,4\n000.png,leek"))
    )
    assert len(splits.train) == 4
    notes = "\n".join(splits.notes)
    assert "line 6, 7 of" in notes
    assert "000.png: No such file" in notes


def test_the_label_column_can_be_named(table):
    file = table("path,genus,colour", "{path},{label}", labels=["a,x", "a,y", "b,x", "b,y"])
    with pytest.raises(UserError, match="which of genus, colour"):
        FileSource(file).load()
    assert FileSource(file, label_column="Colour").load().classes == ("x", "y")
    with pytest.raises(UserError, match='no column "size"'):
        FileSource(file, label_column="size").load()


@pytest.mark.parametrize(
    ("header", "pattern", "footer", "message"),
    [
        ("", "", "", "lists no labelled images"),
        ("path", "{path}", "", "lists no labelled images"),
        ("", "C:\\photos\\{stem}.png,{label}", "", "none of the images"),
        ("", "{path},{label}", "x.png,Leek", 'line 6: the label "Leek" differs from "leek"'),
        ("a,b,split", "{path},{label},train", "x.png,leek,", 'line 6: the split is ""'),
        ("", "{path},{label},train", "x.png,leeks,test", '"leeks" in .* Closest: leek'),
        ("path,batch,label", "{path},{id},", "", "both a path and a label"),
        ("path,day,weight", "{path},{row},{stem}", "", "which of day, weight"),
        ("left,right,label", "{path},{path},{label}", "", "which of left, right"),
    ],
)
def test_a_table_that_cannot_work_names_the_cause(table, header, pattern, footer, message):
    with pytest.raises(UserError, match=message):
        FileSource(table(header, pattern, footer)).load()


def test_a_bare_name_in_two_folders_is_not_guessed(table):
    file = table("", "{stem}.png,{label}")
    (file.parent / "other").mkdir()
    (file.parent / "other/000.png").touch()
    with pytest.raises(UserError, match="Write the paths in full"):
        FileSource(file).load()
