import csv
from pathlib import Path

from mmpretrain_ipe.engine.assembly import load_model

COUNTS = {"+4C": 6, "-20C": 6, "kühl": 6}


def read(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_corrected_predictions_train_a_model_that_a_table_steers(
    cli, digits_config, tiny, make_photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    make_photos(Path("photos"), COUNTS)

    def run(*arguments):
        result = cli(*arguments)
        assert result.code == 0, result.err
        return result.out + result.err

    def train(data, work_dir):
        options = [*tiny.flags, "data_source.imbalance=None"]
        return run("train", digits_config, "--data", data, "--work-dir", work_dir, *options)

    train("photos", "first")
    run("predict", "first/model.pth", "photos", "--top-k", "2", "--out", "predicted.csv")
    rows = read("predicted.csv")
    for place, row in enumerate(rows):
        # A person retypes some cells, and leaves others with their apostrophe.
        name = Path(row["path"]).parent.name
        row["label"] = f"'{name}" if place % 2 and name != "kühl" else name
    with Path("corrected.csv").open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)

    assert "Windows-1252" in train("corrected.csv", "second")
    assert list(load_model("second/model.pth")[0].classes) == list(COUNTS)

    Path("weights.txt").write_text("class\tweight\n+4c\t0\n-20c\t0\n", encoding="utf-16")
    run("predict", "second/model.pth", "photos", "--preference", "weights.txt", "--out", "new.csv")
    assert {row["label"] for row in read("new.csv")} == {"kühl"}
