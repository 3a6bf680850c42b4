import pytest

from mmpretrain_ipe.visualization.privacy import shorten_paths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  {0}/red fox/1 a.JPG is {0}/red fox/2.png", "  red fox/1 a.JPG is red fox/2.png"),
        ("In {0}, 2 rows say N/A or train/.", "In Ward 7, west, 2 rows say N/A or train/."),
        ('Read "{0}/labels.csv" (and/or {0}/x.txt)', 'Read "labels.csv" (and/or x.txt)'),
        ("/mnt/gone/leek/1.png: No such file", "leek/1.png: No such file"),
        (r"C:\Users\ann\leek\1.png: damaged", "leek/1.png: damaged"),
        ("../../ann/labels.csv has cats / dogs", "labels.csv has cats / dogs"),
    ],
)
def test_a_path_keeps_only_its_end(tmp_path, text, expected):
    folder = tmp_path / "Dr Ann/Ward 7, west"
    (folder / "red fox").mkdir(parents=True)
    assert shorten_paths(text.format(folder)) == expected
