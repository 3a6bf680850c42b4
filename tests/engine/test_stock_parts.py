"""MMPretrain's dataset wrappers and hooks inside IPERunner."""

import re

import pytest
import torch
from mmengine.registry import RUNNERS
from torch.nn import functional as F

from mmpretrain_ipe import UserError
from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.engine.checkpoint import read_checkpoint

COUNTS = [104, 67, 43, 28, 18, 11, 7, 4, 3, 2]
LOAD = [dict(type="LoadImage", size=8)]


def split(name):
    return dict(type="mmpretrain.LongTailDataset", split=name, pipeline=LOAD)


def instead(config):
    return dict(config, _delete_=True)


@pytest.fixture
def build(digits_config, tiny, tmp_path):
    def run(options):
        options = tiny.options | {"calibration.anchors": False} | options
        return RUNNERS.build(load_config(digits_config, None, tmp_path, options))

    return run


def drawn(runner):
    return torch.cat([batch["labels"] for batch in runner.train_dataloader]).bincount().tolist()


def test_repeats_change_the_losses_prior_but_not_what_is_rare(build):
    balanced = dict(type="ClassBalancedDataset", oversample_thr=0.1, dataset=split("train"))
    wrapped = instead(dict(type="RepeatDataset", times=2, dataset=balanced))
    runner = build({"train_dataloader.dataset": wrapped, "train_dataloader.drop_last": False})
    # ceil(sqrt(0.1 * 287 / n)) copies of each image, twice.
    expected = [
        2 * n * copies for n, copies in zip(COUNTS, [1, 1, 1, 2, 2, 2, 3, 3, 4, 4], strict=True)
    ]
    assert drawn(runner) == expected
    prior = runner.model.head.loss_module.shift.exp()
    torch.testing.assert_close(prior, torch.tensor(expected) / sum(expected))
    runner.train()
    assert read_checkpoint(f"{runner.work_dir}/model.pth")["class_counts"] == COUNTS


def test_joined_sets_train_and_count_each_test_image(build, make_photos, tmp_path):
    photos = make_photos(tmp_path / "photos", dict.fromkeys("0123456789", 2), size=8)
    steps = [dict(type="LoadImageFromFile"), dict(type="PackInputs")]
    theirs = dict(type="CustomDataset", data_root=str(photos), pipeline=steps)
    repeated = dict(type="RepeatDataset", times=3, dataset=theirs)
    runner = build(
        {
            "train_dataloader.dataset": instead(
                dict(type="ConcatDataset", datasets=[repeated, split("train")])
            ),
            "train_dataloader.drop_last": False,
            "test_dataloader.dataset": instead(
                dict(type="ConcatDataset", datasets=[split("test"), theirs])
            ),
            "test_evaluator": [dict(type="ReverseLTEvaluator"), dict(type="ConfusionMatrix")],
            "custom_hooks": [dict(type="ClassNumCheckHook")],
        }
    )
    assert drawn(runner) == [n + 6 for n in COUNTS]
    runner.train()
    assert runner.metrics["confusion_matrix/result"].sum(1).tolist() == [52] * 10


def test_joined_sets_need_the_same_classes(build, make_photos, tmp_path):
    theirs = dict(type="CustomDataset", data_root=str(make_photos(tmp_path / "cats", {"cat": 1})))
    joined = instead(dict(type="ConcatDataset", datasets=[split("train"), theirs]))
    with pytest.raises(UserError, match="same classes"):
        build({"train_dataloader.dataset": joined})


def test_test_images_are_not_repeated(build):
    wrapped = instead(dict(type="RepeatDataset", times=2, dataset=split("test")))
    with pytest.raises(UserError, match="RepeatDataset repeats validation or test images"):
        build({"test_dataloader.dataset": wrapped}).train()


def test_their_folds_divide_our_training_set(build):
    folds = dict(type="KFoldDataset", dataset=split("train"), fold=1, num_splits=4, seed=0)
    runner = build(
        {
            "train_dataloader.dataset": instead(folds),
            "test_dataloader.dataset": instead(dict(folds, test_mode=True)),
        }
    )
    labels = [
        loader.dataset.get_gt_labels()
        for loader in (runner.train_dataloader, runner.test_dataloader)
    ]
    assert (
        len(labels[1]) == 72
        and torch.tensor([*labels[0], *labels[1]]).bincount().tolist() == COUNTS
    )


@pytest.mark.parametrize(("monitor", "rule"), [("lt/balanced", "greater"), ("loss", "less")])
def test_early_stopping_validates_unasked_and_leaves_a_model(build, cli, monitor, rule, tmp_path):
    hook = dict(type="EarlyStoppingHook", monitor=monitor, patience=1, min_delta=100)
    runner = build({"custom_hooks": [hook], "train_cfg.max_epochs": 9})
    assert runner.hooks[-1].rule == rule
    runner.train()
    assert runner.epoch == 2 and runner.metrics
    assert cli("test", tmp_path / "resnet20_digitslt.py", tmp_path / "model.pth").code == 0


def test_the_rate_falls_on_a_plateau_of_the_balanced_loss(build):
    plateau = dict(type="ReduceOnPlateauLR", patience=0, threshold=0.99, factor=0.5)
    runner = build({"param_scheduler": instead(plateau), "train_cfg.max_epochs": 3})
    runner.train()
    assert runner.optim_wrapper.param_groups[0]["lr"] == pytest.approx(0.05)
    batches = runner.val_loop.batches
    features, labels = (
        torch.cat([batch[key] for batch in batches]) for key in ("inputs", "labels")
    )
    expected = F.cross_entropy(runner.model(features), labels)  # 20 images of each class
    assert runner.message_hub.get_scalar("val/loss").current() == pytest.approx(
        expected.item(), abs=1e-4
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"train_cfg.val_interval": 0}, "needs validation between epochs"),
        ({"val_dataloader": None, "val_cfg": None, "val_evaluator": None}, "there are none"),
        ({"custom_hooks": [dict(type="EarlyStoppingHook", monitor="top1")]}, "no score top1"),
    ],
)
def test_a_watcher_that_would_see_nothing_is_refused(build, options, cause):
    watcher = {"custom_hooks": [dict(type="EarlyStoppingHook", monitor="loss")]}
    with pytest.raises(UserError, match=re.escape(cause)):
        build(watcher | options).train()


def test_the_average_is_saved_and_the_origin_is_validated_too(build):
    hook = dict(type="EMAHook", momentum=1e-4, evaluate_on_origin=True)
    runner = build({"custom_hooks": [hook], "train_cfg.val_interval": 1})
    runner.train()
    average, origin = (
        runner.message_hub.get_scalar(f"val/lt/top1{end}").current() for end in ("", "_origin")
    )
    assert origin > average + 10 and runner.metrics["lt/top1"] < origin
