"""Our components, one at a time, in MMEngine's own Runner."""

import json

import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner
from mmpretrain.registry import RUNNERS  # noqa: F401

from mmpretrain_ipe import PreferenceError

COUNTS = {"cat": 24, "dog": 12, "lynx": 4}
LOAD, PACK = dict(type="LoadImageFromFile"), dict(type="PackInputs")
BACKBONE = dict(type="ExpertResNetCIFAR", depth=8, num_experts=1, channels=(4, 4, 8))
SIZES = dict(in_channels=8, class_counts=list(COUNTS.values()))


@pytest.fixture(scope="module")
def photos(make_photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    for seed, split in enumerate(("train", "val", "test")):
        counts = COUNTS if split == "train" else dict.fromkeys(COUNTS, 8)
        make_photos(folder / split, counts, size=8, seed=seed)
    return folder


@pytest.fixture
def stock(photos, tmp_path):
    def loader(split, *steps):
        dataset = dict(
            type="CustomDataset", data_root=str(photos / split), pipeline=[LOAD, *steps, PACK]
        )
        sampler = dict(type="DefaultSampler", shuffle=split == "train")
        return dict(batch_size=8, dataset=dataset, sampler=sampler)

    def build(*steps, val="val", **changes):
        head = dict(type="LinearClsHead", num_classes=3, in_channels=8)
        config = Config(
            dict(
                default_scope="mmpretrain",
                work_dir=str(tmp_path),
                randomness=dict(seed=0),
                model=dict(type="ImageClassifier", backbone=BACKBONE, head=head),
                train_dataloader=loader("train", *steps),
                val_dataloader=loader(val),
                test_dataloader=loader("test"),
                train_cfg=dict(by_epoch=True, max_epochs=2),
                optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.05)),
                val_cfg={},
                test_cfg={},
                val_evaluator=dict(type="Accuracy"),
                test_evaluator=dict(type="ConfusionMatrix"),
                default_hooks=dict(checkpoint=None),
            )
        )
        config.merge_from_dict(changes)
        return Runner.from_cfg(config)

    with pytest.MonkeyPatch.context() as patch:
        # It takes a second to format the config and to list the environment.
        patch.setattr(Config, "pretty_text", "")
        patch.setattr(Runner, "_log_env", lambda *_: None)
        yield build


def preferring(preference):
    return dict(custom_hooks=[dict(type="TextPreferenceHook", preference=preference)])


def test_the_hook_steers_a_stock_classifier(stock):
    runner = stock(**preferring([{"kind": "share", "classes": ["cat"], "value": 0}]))
    runner.train()
    said = runner.test()["confusion_matrix/result"].sum(0)
    assert said[0] == 0 and said.sum() == 24
    runner.hooks[:] = [hook for hook in runner.hooks if "Preference" not in type(hook).__name__]
    assert runner.test()["confusion_matrix/result"][:, 0].sum() > 0


def test_a_target_is_met_on_validation_images_but_never_on_test_images(stock):
    target = preferring([{"kind": "recall", "classes": ["lynx"], "value": 0.7}])
    assert stock(**target).test()["confusion_matrix/result"][2, 2] >= 5
    with pytest.raises(PreferenceError, match="needs held-out images"):
        stock(val="test", **target).test()


def test_auto_reads_the_test_images_first(stock, capfd):
    assert stock(**preferring("auto")).test()["confusion_matrix/result"].sum() == 24
    assert "estimated from 24 unlabelled images" in capfd.readouterr().out


def test_expanded_labels_reach_a_stock_head_as_soft_labels(stock, tmp_path):
    (tmp_path / "near.json").write_text(
        json.dumps({"cat": ["lynx", "dog"], "dog": [], "lynx": ["cat"]})
    )
    runner = stock(dict(type="ExpandLabelsLLM", file=str(tmp_path / "near.json")))
    dataset = runner.train_dataloader.dataset
    scores = [dataset[index]["data_samples"].gt_score for index in (0, 24, 39)]
    np.testing.assert_allclose(scores, [[0.8, 0.1, 0.1], [0, 1, 0], [0.2, 0, 0.8]], atol=1e-6)
    runner.train()


@pytest.mark.parametrize(
    "changes",
    [
        {"model.head.loss": dict(type="LogitAdjustedLoss", class_counts=SIZES["class_counts"])},
        {"model.head": dict(_delete_=True, type="HyperExpertHead", **SIZES)},
        {
            "model.type": "IPEClassifier",
            "model.classes": list(COUNTS),
            "model.class_counts": SIZES["class_counts"],
            "model.input_size": (8, 8),
            "data_preprocessor": dict(
                augments=[dict(type="BatchFlip")], mixing=dict(type="BatchMix")
            ),
        },
        {
            "optim_wrapper.optimizer.type": "MuonSGD",
            "param_scheduler": dict(type="WarmupDecayLR", by_epoch=False),
            "test_evaluator": dict(type="ReverseLTEvaluator", class_counts=SIZES["class_counts"]),
        },
    ],
    ids=["loss", "head", "classifier", "optimizer and evaluator"],
)
def test_a_component_trains_alone(stock, changes):
    runner = stock(**changes)
    runner.train()
    losses = runner.message_hub.get_scalar("train/loss").data[0]
    assert losses[5:].mean() < losses[:5].mean() and runner.test()


def test_a_head_with_a_schedule_follows_a_stock_run(stock):
    runner = stock(**{"model.head": dict(_delete_=True, type="LDAMHead", **SIZES)})
    assert not runner.model.head.reweighting
    assert torch.is_tensor(runner.train().head.reweighting) and runner.model.head.reweighting
