"""Baselines laid over the digits config."""

import pytest
import torch

from mmpretrain_ipe import train
from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.engine.assembly import load_model

NEW = ["causal", "crt", "lade", "ldam_drw", "lsc", "mislas", "ride", "sse_sam", "tau_norm"]


@pytest.mark.parametrize("method", NEW)
def test_a_method_is_one_command_over_other_data(
    cli, digits_config, tiny, tmp_path, read_metrics, method
):
    flags = ["--method", method, "--work-dir", tmp_path, *tiny.flags, "train_cfg.max_epochs=5"]
    result = cli("train", digits_config, *flags, "calibration.anchors=False")
    assert result.code == 0, result.err
    metrics = read_metrics(tmp_path)
    assert metrics["lt/top1"] > 20 and ("adapted/mean" in metrics) == (method == "lsc")
    assert ("Second stage" in result.out) == (method in ("crt", "lsc", "mislas", "tau_norm"))
    assert load_model(tmp_path / "model.pth").steerer().keep_prior


def test_a_resumed_run_goes_through_its_second_stage_once(digits_config, tiny, tmp_path):
    options, weights = tiny.options | {"calibration.anchors": False, "model.head.epochs": 2}, []
    for resume in (False, True):
        result = train(digits_config, None, tmp_path, resume, options, method="mislas")
        weights.append(torch.load(result.checkpoint)["state_dict"])
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    before = torch.load(tmp_path / "epoch_2.pth")["state_dict"]
    changed = {name for name in before if not before[name].equal(weights[0][name])}
    assert {"head.weight", "backbone.trunk.1.running_mean"} <= changed
    assert "backbone.trunk.0.weight" not in changed


def test_a_method_replaces_the_head_and_nothing_of_the_data():
    plain = load_config("ipe/own_data")
    config = load_config("ipe/own_data", options={"model.head.diversity": 0.2}, method="ride")
    assert config.model.head == dict(type="RIDEHead", diversity=0.2) and config.model.standardise
    assert config.model.backbone == plain.model.backbone and config.work_dir.endswith(
        "own_data_ride"
    )
    assert {key for key in plain if plain[key] != config[key]} == {
        "model",
        "calibration",
        "work_dir",
    }


def test_mistakes_point_to_the_way(refused, digits_config, tmp_path):
    assert "one of balanced_softmax, balpoe" in refused("train", digits_config, "--method", "rid")
    (tmp_path / "two.py").write_text(
        f"_base_ = [{str(digits_config)!r}, 'mmpretrain_ipe::baselines/ride.py']"
    )
    assert "--method" in refused("train", tmp_path / "two.py")
