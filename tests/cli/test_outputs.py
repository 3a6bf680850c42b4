"""No command replaces a file that is the user's."""

import csv
import os
import pickle
import shutil
from pathlib import Path

import pytest

from mmpretrain_ipe.fileio.outputs import growing, writing
from tests.apis.checkpoints import CLASSES, write_model

MINE = "my own work"
PREDICT = "predict", "model.pth", "photos", "--no-cache", "--out", "labels.csv"


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch, make_photos):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "model.pth")
    make_photos(tmp_path / "photos", dict.fromkeys(CLASSES, 3))


def plant(name, text=MINE):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files():
    """Everything below the working directory but logs."""
    found = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if not path.match("[0-9]*_[0-9]*/*")}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("labels.csv", " ".join(PREDICT)),
        ("model.onnx", "export model.pth"),
        ("report.html", "report model.pth --data photos"),
        ("page_heatmap.png", "report model.pth --data photos --out page.html"),
        ("times.json", "benchmark --out times.json"),
        ("model.safetensors", "train_reader --out model.safetensors"),
        ("runs.md", "reproduce --results runs.json"),
        ("out.pkl", "test {run} --out out.pkl"),
        ("out.yml", "test {run} --out out.yml --out-item metrics"),
        ("shown/100_0.png", "test {run} --show-dir shown --interval 100"),
        ("work/metrics.json", "test {run}"),
    ],
)
def test_a_users_file_is_refused_before_any_result(refused, digits, digits_config, name, command):
    plant(name)
    plant("work_dirs/reproduce/.lock", "")
    before = files()
    run = f"{digits_config} {digits.checkpoint} --work-dir work"
    line = refused(*command.format(run=run).split())
    assert name in line and "not replaced" in line
    assert files().items() >= before.items() and not Path("runs.json").exists()
    assert not Path("shown/0_0.png").exists()


def test_a_test_can_be_repeated(cli, digits, digits_config):
    shutil.copy(digits.work_dir / "metrics.json", plant("work/metrics.json"))
    command = "test", digits_config, digits.checkpoint, "--work-dir", "work", "--out", "out.pkl"
    scores = []
    for preference in ("9,1,1", "1,1,9"):
        result = cli(*command, "--show-dir", "shown", "--interval", 999, "--preference", preference)
        assert result.code == 0, result.err
        scores.append(pickle.loads(Path("out.pkl").read_bytes())[0]["pred_score"].tolist())
    assert scores[0] != scores[1] and list(Path("shown").glob("*.png")) == [Path("shown/0_0.png")]


def test_predict_can_be_repeated_after_its_folder_has_moved(cli):
    plant("first/labels.csv", "")
    assert cli(*PREDICT[:-1], "first/labels.csv").code == 0
    Path("first").rename("second")
    assert cli(*PREDICT[:-1], "second/labels.csv", "--top-k", 2).code == 0
    assert "label_2" in Path("second/labels.csv").read_text()


def test_corrected_predictions_are_the_users(cli, refused):
    cli(*PREDICT)
    corrected = plant("labels.csv", Path("labels.csv").read_text().replace("leek", "Leek", 1))
    assert "has been changed" in refused(*PREDICT) and "Leek" in corrected.read_text()


def test_predictions_that_a_model_was_trained_on_are_the_users(cli, refused, digits_config, tiny):
    rows = [(path, path.parent.name) for path in sorted(Path("photos").rglob("*.png"))]
    with writing("labels.csv") as partial, partial.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    before = Path("labels.csv").read_bytes()
    options = [*tiny.flags, "data_source._delete_=True", "data_source.type=FileSource"]
    result = cli("train", digits_config, "--data", "labels.csv", "--work-dir", "work", *options)
    assert result.code == 0, result.err
    assert "not replaced" in refused(*PREDICT) and Path("labels.csv").read_bytes() == before


def test_a_users_file_is_not_taken_for_partial_rows(cli, refused):
    cli(*PREDICT)
    mine = plant("labels.partial.csv")
    assert "labels.partial.csv" in refused(*PREDICT) and mine.read_text() == MINE


def test_an_input_is_known_through_a_link(refused):
    with writing("weights.csv") as partial:
        partial.write_text("class,weight\nleek,5\n")
    Path("labels.csv").symlink_to("weights.csv")
    assert "is an input" in refused(*PREDICT, "--preference", "weights.csv")


def test_a_second_predict_cannot_splice_its_rows_in(refused):
    with growing("labels.csv") as append:
        append(b"first,")
        assert "another command is writing" in refused(*PREDICT)
        append(b"second")
    assert Path("labels.csv").read_text() == "first,second"


def test_a_correction_during_a_run_is_kept(cli):
    cli(*PREDICT)
    with pytest.raises(Exception, match="has been changed"), growing("labels.csv") as append:
        append(b"new rows")
        plant("labels.csv")
    assert Path("labels.csv").read_text() == MINE
    assert Path("labels.partial.csv").read_text() == "new rows"


def test_predict_can_be_repeated_after_a_kill(cli, script, root):
    program = (
        "import os; from mmpretrain_ipe.fileio.outputs import growing\n"
        "with growing('labels.csv') as append: append(b'path,'); os._exit(9)"
    )
    assert script("-c", program, env=os.environ | {"PYTHONPATH": str(root)}).returncode == 9
    assert cli(*PREDICT).code == 0 and "photos" in Path("labels.csv").read_text()


def test_reproduce_leaves_another_projects_model_index(cli):
    plant("docs/results.json", "[]")
    index = plant("model-index.yml")
    assert cli("reproduce").code == 0 and index.read_text() == MINE


def test_retraining_sets_aside_what_was_made_from_the_old_model(cli, digits, digits_config, tiny):
    work = Path(shutil.copytree(digits.work_dir, "work"))
    made = {"report.html", "report_heatmap.png", "model.onnx", "rare.onnx"}
    for name in made:
        with writing(work / name) as partial:
            partial.write_text("of the old model")
    mine = [plant(work / name) for name in ("notes.html", "report_by_me.png", "other.onnx")]
    assert cli("train", digits_config, "--work-dir", work, *tiny.flags).code == 0
    (before,) = work.glob("before_*")
    assert made | {"model.pth"} <= {path.name for path in before.iterdir()}
    assert not any((work / name).exists() for name in made) and all(map(Path.exists, mine))


def test_training_leaves_a_script_with_its_configs_name(cli, digits_config, tiny):
    mine = plant(digits_config.name)
    assert cli("train", digits_config, "--work-dir", ".", *tiny.flags).code == 0
    assert mine.read_text() == MINE
