import math

import pytest
import torch

import mmpretrain_ipe
from mmpretrain_ipe.engine.sade_loop import agreement, fit_expert_weights, scenario_images
from mmpretrain_ipe.preference.scenarios import SCENARIOS, make_scenarios

SADE = {"model.head.type": "SADEHead", "test_cfg.type": "SADETestLoop"}


def test_agreement_is_the_cosine_between_the_views_predictions():
    # Half and half, the experts give (1, 1) / 2 for one view and (1, 3) / 4 for the other.
    logits = torch.tensor([[[[4.0, 1.0], [1.0, 9.0]]], [[[1.0, 4.0], [1.0, 1.0]]]]).log()
    assert float(agreement(logits, torch.tensor([0.5, 0.5]))) == pytest.approx(4 / math.sqrt(20))


@pytest.mark.parametrize("steady", [0, 2])
def test_the_expert_that_is_steady_across_views_gains_weight(steady):
    torch.manual_seed(0)
    logits = 5 * torch.randn(3, 600, 2, 10)
    logits[steady, :, 1] = logits[steady, :, 0]
    weights = fit_expert_weights(lambda batch: logits[:, batch], torch.arange(600), epochs=5)
    assert weights[steady] > 0.6 and float(weights.sum()) == pytest.approx(1)
    stopped = [
        fit_expert_weights(lambda batch: logits[:, batch], torch.arange(600), epochs)
        for epochs in (100, 200)
    ]
    assert stopped[0].min() < 0.05 and torch.equal(*stopped)


def test_a_scenario_keeps_the_published_number_of_each_class():
    labels, counts = torch.arange(60) % 3, torch.tensor([5, 50, 1])
    kept = [labels[scenario_images(s, labels, counts)].bincount() for s in make_scenarios([10])]
    assert torch.stack(kept).tolist() == [[6, 20, 2], [20, 20, 20], [6, 2, 20]]


def test_an_uneven_test_set_gives_the_largest_subset_with_the_shares():
    labels, counts = torch.tensor([0] * 12 + [2] * 9), torch.tensor([50, 5, 1])
    backward = make_scenarios([3])[-1]
    assert labels[scenario_images(backward, labels, counts)].bincount().tolist() == [3, 0, 9]


def test_training_and_a_later_test_give_the_same_adapted_scores(
    digits_config, tiny, cli, read_metrics, tmp_path
):
    config = tmp_path / "sade.py"
    config.write_text(
        f"_base_ = {str(digits_config)!r}\n"
        "model = dict(head=dict(type='SADEHead'))\n"
        "test_cfg = dict(type='SADETestLoop')\n"
        "data_preprocessor = dict(augments=[dict(type='BatchCrop', padding=1)])\n"
    )
    result = mmpretrain_ipe.train(config, work_dir=tmp_path, cfg_options=tiny.options)
    adapted = {s.name: result.metrics[f"adapted/{s.name}"] for s in SCENARIOS}
    assert adapted != {name: result.metrics[f"lt/{name}"] for name in adapted}
    again = cli("test", config, result.checkpoint, "--work-dir", tmp_path / "test", *tiny.flags)
    assert "by images" in again.out and read_metrics(tmp_path / "test") == result.metrics


def test_without_augmentation_the_run_stops_before_it_trains(digits_config, tmp_path):
    with pytest.raises(mmpretrain_ipe.UserError, match="augmented views"):
        mmpretrain_ipe.train(digits_config, work_dir=tmp_path, cfg_options=SADE)
    assert not list(tmp_path.glob("*.pth"))
