"""The step between training and ``model.pth``."""

from mmpretrain_ipe import Steerer, train


def test_an_interrupted_calibration_leaves_no_model_and_can_be_resumed(
    cli, digits_config, tiny, tmp_path, monkeypatch
):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    run = "train", digits_config, "--work-dir", tmp_path
    with monkeypatch.context() as patch:
        patch.setattr(Steerer, "fit_labelled", interrupt)
        stopped = cli(*run, *tiny.flags)
    assert stopped.code == 130 and "Go on with --resume" in stopped.out
    assert not (tmp_path / "model.pth").exists()
    resumed = cli(*run, "--resume", *tiny.flags)
    assert "Epoch(train)" not in resumed.out and (tmp_path / "model.pth").exists()


def test_the_prior_of_a_cross_entropy_head_is_taken_out(digits_config, tiny, tmp_path):
    options = tiny.options | {
        "model.head": dict(_delete_=True, type="LinearClsHead"),
        "train_cfg.max_epochs": 6,
        "calibration.anchors": False,
    }
    ours = train(digits_config, work_dir=tmp_path / "ours", cfg_options=options).metrics
    options["calibration.class_bias"] = False
    own = train(digits_config, work_dir=tmp_path / "own", cfg_options=options).metrics
    assert ours["lt/balanced"] > own["lt/balanced"] + 5
    assert own["vector/uniform"] > own["lt/balanced"] + 5
