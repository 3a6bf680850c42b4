import json
import pickle

import pytest


@pytest.fixture
def command(digits, digits_config, tmp_path):
    return "test", digits_config, digits.checkpoint, "--work-dir", tmp_path


@pytest.fixture
def run(cli, command, tmp_path, read_metrics):
    def run(*arguments):
        result = cli(*command, *arguments)
        assert result.code == 0, result.err
        return result.out, read_metrics(tmp_path)

    return run


def test_testing_repeats_the_figures_of_training(run, digits):
    assert run()[1] == digits.metrics


def test_a_sentence_is_explained_and_applied(run, digits):
    out, metrics = run("--preference", "Please, the rare classes matter far more than the rest")
    assert "read as: favour the rare classes" in out and "Expected recall, from 200 held-out" in out
    assert metrics["lt/few"] > digits.metrics["lt/few"]
    assert metrics["vector/mean"] == digits.metrics["vector/mean"]


def test_a_vector_gives_its_scenarios_steered_score(run, digits):
    metrics = run("--preference", "1,5,25")[1]
    assert metrics["lt/backward25"] == pytest.approx(digits.metrics["vector/backward25"])


def test_a_table_of_weights_favours_its_class(run, digits, tmp_path):
    (tmp_path / "weights.csv").write_text("class,weight\n9,3\n8,3\n")
    out, metrics = run("--preference", tmp_path / "weights.csv")
    assert "favour 9 (x3), 8 (x3)" in out and "9: recall" in out and "other classes" in out
    # Backward-50 is mostly eights and nines.
    assert metrics["lt/backward50"] > digits.metrics["lt/backward50"]
    assert "favour 9" in metrics["preference"] and "preference" not in digits.metrics


def test_auto_stays_near_uniform_on_a_balanced_test_set(run, digits):
    out, metrics = run("--preference", "auto")
    assert "estimated from 500 unlabelled images" in out
    assert metrics["lt/uniform"] == pytest.approx(digits.metrics["lt/uniform"], abs=2)


def test_saving_predictions_adds_no_noise_to_the_log(cli, command, tmp_path):
    log = cli(*command, "--out", tmp_path / "out.pkl").out
    assert "saved to" in log and "WARNING" not in log and "Epoch(test)" not in log


def test_mmpretrains_flags(run, digits, tmp_path):
    run("--out", tmp_path / "out.pkl", "--show-dir", tmp_path / "shown", "--interval", "250")
    predictions = pickle.loads((tmp_path / "out.pkl").read_bytes())
    right = sum(int(p["pred_label"] == p["gt_label"]) for p in predictions)
    assert right / 5 == pytest.approx(digits.metrics["lt/top1"])
    assert len(list((tmp_path / "shown").glob("*.png"))) == 2
    metrics = run("--amp", "--out", tmp_path / "out.json", "--out-item", "metrics")[1]
    assert json.loads((tmp_path / "out.json").read_text()) == metrics != digits.metrics
    assert metrics["lt/top1"] == pytest.approx(digits.metrics["lt/top1"], abs=2)
    # A mirrored digit is another shape, so this shows that the mirror image is really used.
    assert run("--tta")[1]["lt/top1"] < digits.metrics["lt/top1"] - 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--preference", " "], "the preference is empty"),
        (["--preference", ""], "the preference is empty"),
        (["--preference", "-1,1,1"], "none negative"),
        (["--preference", "0,0,0"], "not all zero"),
        (["--preference", "gone.csv"], "cannot read gone.csv"),
        (["--out", "labels.csv"], "must end in .pkl"),
        (["--out-item", "pred"], "needs --out"),
        (["--cfg-options", "model.backbone.depth=32"], "does not fit the config's model"),
    ],
)
def test_mistakes_are_refused(refused, command, tmp_path, arguments, cause):
    assert cause in refused(*command, *arguments)
    assert not (tmp_path / "metrics.json").exists()


def test_images_that_the_model_has_seen_are_never_scored(
    cli, refused, digits_config, tiny, make_photos, tmp_path
):
    photos = make_photos(tmp_path / "photos", {"a": 2, "b": 2})
    options = ("--data", photos, "--work-dir", tmp_path, *tiny.flags, "data_source.imbalance=None")
    assert cli("train", digits_config, *options).code == 0
    line = refused("test", digits_config, tmp_path / "model.pth", *options)
    assert "nothing to test on" in line
