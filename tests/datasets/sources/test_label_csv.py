from pathlib import Path

import pytest
from openpyxl import Workbook

from mmpretrain_ipe.datasets.sources import FileSource
from mmpretrain_ipe.errors import UserError

LABELS = ["leek", "leek", "red pear", "red pear"]
PREDICTED = "path,label,score,needs_review,error,probability,label_2,score_2"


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
        ("path,label", "Ä B/{stem}.png,{label}"),
        ("path,label", "a\u0308 b/{stem}.png,{label}"),
        ("", "{path} {label}"),
        ("file  class", '"{path}"   "{label}"'),
        ("path label split", '{path} "{label}" train'),
        ("path,label,blurry,night", "{path},{label},{id},0"),
        (PREDICTED, "{path},{label},0.9{row},no,,0.9,x{id},0.1"),
        (f"{PREDICTED},True label", "{path},x,0.9,yes,,0.9,leek,0.1,{label}"),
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
    file = table("", "{path},{label}", labels=["7", "7.0", "1.000e+01", "１０"])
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
        FileSource(table("path,label", "{path},{label}", "x.png,NaN\nnext day,leek\n000.png,leek"))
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
        ("", "{path},{label}", "x.png,Leek\ny.png,Leek", 'line 6: the label "Leek" differs from'),
        ("", "{path} {id} {row}", "", 'line 2: "0 0" follows the path, so the column .* unclear'),
        ("", "{path} leek", "x.png leek test", 'line 6: "leek test" follows the path'),
        ("file,a,b", "{path},1,{id}", "", "line 4: the image has 2 labels, a, b"),
        ("file,a,label", "{path},1,0", "x.png,0,1\ny.png,1,O", '7: label is "O"'),
        ("file,a,label", "{path},1,0", "x.png,0,1\ny.png,0,0\nz.png,0,0", 'whether "label"'),
        ("file,genus,male,female", "{path},{label},1,0", "", "whether genus or the one-hot"),
        ("", "{path},MEL", "x.png,NA", '"NA" in .* could be a class like "MEL"'),
        (f"{PREDICTED},Anna", "{path},leek,0.9,no,,0.9,x,0,leek", "", "whether Anna in"),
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


def labels_in(file):
    """Give the class of each image that is trained on, in the order of the images' names."""
    splits = FileSource(file, val_share=0, test_share=0).load()
    pairs = sorted(zip(splits.train.images, splits.train.labels, strict=True))
    return [splits.classes[label] for _, label in pairs]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("EU NA NA SA", "EU NA NA SA"),
        ("EMEA NA APAC N/A", "EMEA NA APAC"),
        ("leek NA pear #REF!", "leek pear"),
        ("A A- A+ a", "A A- A+ a"),
        ("Red_Fox red-fox red-fox wolf", "red-fox red-fox red-fox wolf"),
        ("'-20C -20C '+4C 'room'", "-20C -20C +4C 'room'"),
    ],
)
def test_no_class_vanishes_or_splits(table, written, read):
    assert labels_in(table("path,label", "{path},{label}", labels=written.split())) == read.split()


def test_a_folder_shows_that_nan_is_a_class(photos):
    root = photos({"nan": 1, "roti": 1})
    (root / "labels.csv").write_text("nan/000.png,nan\nroti/001.png,roti\n")
    assert labels_in(root / "labels.csv") == ["nan", "roti"]


@pytest.mark.parametrize(
    ("header", "rows", "read"),
    [
        ("filename, cap, cork", " 1, 0| 0, 1| 0, 1| 0, 0", "cap cork cork"),
        ("filename,cap,cork,label", "1,0,0|0,1,0|0,0,1|0,0,1", "cap cork label label"),
        ("image,MEL,NV,UNK", "1.0,0.0,0.0|0.0,1.0,0.0|0.0,1.0,0.0|1,0,0", "MEL NV NV MEL"),
        ("path,label_a,label_b", "True,False|False,True|x,|,x", "a b a b"),
        ("filename,Unlabeled,cap,cork", "1,0,0|0,1,0|0,0,1|0,0,1", "cap cork cork"),
        ("path,label,blurry", "1,0|1,0|1,0|0,0", "1 1 1 0"),
    ],
)
def test_one_hot_columns(table, header, rows, read):
    file = table(header, "{path},{label}", "Total,2,2", labels=rows.split("|"))
    assert labels_in(file) == read.split()


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
def test_the_log_names_the_encoding(table, encoding, name):
    file = table("path\tlabel", "{path}\t{label}", labels=["Möhre", "piña"] * 2)
    file.write_text(file.read_text("utf-8"), encoding)
    splits = FileSource(file).load()
    assert splits.classes == ("Möhre", "piña")
    assert f"{file} is read as {name}." in splits.notes


def test_a_workbook(photos):
    root, book = photos({"all": 2}), Workbook()
    for row in (["File", "Class"], ["all/000.png", 3], ["all/001.png", 12]):
        book.active.append(row)
    book.save(root / "labels.xlsx")
    assert labels_in(root / "labels.xlsx") == ["3", "12"]


def test_an_mmpretrain_annotation_file_with_paths_from_macos(photos):
    root = photos({"train/pe\u0302che": 1, "train/Möhre, rot": 1, "meta": 0})
    (root / "meta/train.txt").write_text("pêche/000.png 0\nMo\u0308hre, rot/001.png 1\n", "utf-8")
    assert labels_in(root / "meta/train.txt") == ["1", "0"]
