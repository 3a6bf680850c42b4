"""A classifier that plain MMPretrain trained is calibrated and steered without training."""

import csv
import json
import shutil
from io import StringIO

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.runner import Runner

from mmpretrain_ipe import IPEInferencer

COUNTS = {"ant": 40, "bee": 12, "fly": 4}


@pytest.fixture(scope="module")
def stock(tmp_path_factory, make_photos):
    root = tmp_path_factory.mktemp("stock")
    make_photos(root / "train", COUNTS)
    make_photos(root / "val", dict.fromkeys(COUNTS, 10), seed=1)
    make_photos(root / "new", dict.fromkeys(COUNTS, 4), seed=2)
    steps = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=12), dict(type="PackInputs")]

    def loader(name):
        dataset = dict(type="CustomDataset", data_root=str(root / name), pipeline=steps)
        return dict(dataset=dataset, batch_size=14, sampler=dict(type="DefaultSampler"))

    Config(
        dict(
            default_scope="mmpretrain",
            work_dir=str(root),
            log_level="ERROR",
            randomness=dict(seed=0),
            model=dict(
                type="ImageClassifier",
                backbone=dict(type="ResNet_CIFAR", depth=18, base_channels=8, stem_channels=8),
                neck=dict(type="GlobalAveragePooling"),
                head=dict(type="LinearClsHead", num_classes=3, in_channels=64),
            ),
            data_preprocessor=dict(mean=[120, 110, 100], std=[50, 60, 70], to_rgb=True),
            train_dataloader=loader("train") | dict(collate_fn=dict(type="default_collate")),
            train_cfg=dict(by_epoch=True, max_epochs=8, val_interval=100),
            optim_wrapper=dict(optimizer=dict(type="Adam", lr=0.01)),
            default_hooks=dict(checkpoint=dict(type="CheckpointHook", interval=8)),
        )
    ).dump(root / "train.py")
    config = Config.fromfile(root / "train.py")
    Runner.from_cfg(config).train()
    config.merge_from_dict(dict(val_dataloader=loader("val"), test_dataloader=loader("val")))
    config.dump(root / "stock.py")
    return root


def test_it_keeps_its_logits_and_never_calibrates_on_scored_images(cli, stock, tmp_path):
    from mmpretrain import ImageClassificationInferencer

    model, metrics = tmp_path / "model.pth", tmp_path / "metrics.json"
    inputs = stock / "stock.py", stock / "epoch_8.pth"
    result = cli("steer", *inputs, "--out", model, "--metrics", metrics)
    assert result.code == 0 and "half of each class calibrates" in result.err, result.err
    assert "on 15 images" in result.err and json.loads(metrics.read_text())["lt/top1"] > 90

    ours, files = IPEInferencer(model, verbose=False), sorted(stock.glob("new/*/*.png"))
    assert ours.steerer.scoring.counts.tolist() == list(COUNTS.values())
    theirs = ImageClassificationInferencer(*map(str, inputs))(list(map(str, files)))
    logits = torch.tensor(np.array([each["pred_scores"] for each in theirs])).log()
    wanted = ours.steerer.fitted.calibration(logits).softmax(1)
    np.testing.assert_allclose([r["pred_scores"] for r in ours(files)], wanted, atol=1e-3)

    page = cli("report", model, "--data", stock / "val", "--out", tmp_path / "report.html")
    assert page.code == 0 and "Left out 15 image(s)" in page.out


def test_other_images_calibrate_it_and_it_keeps_a_preference(cli, refused, stock, tmp_path):
    model, rules = tmp_path / "model.pth", tmp_path / "rules.yaml"
    rules.write_text("- {kind: share, classes: [ant], value: 0}")
    inputs = "steer", stock / "stock.py", stock / "epoch_8.pth", "--out", model
    assert cli(*inputs, "--data", stock / "val", "--preference", rules, "--save-default").code == 0
    result = cli("predict", model, stock / "new", "--no-cache", "--save-rules", tmp_path / "r.yaml")
    labels = [row["label"] for row in csv.DictReader(StringIO(result.out))]
    assert "ant" not in labels and labels[4:] == ["bee"] * 4 + ["fly"] * 4
    assert "kind: share" in (tmp_path / "r.yaml").read_text()

    other = Config.fromfile(stock / "stock.py")
    other.model.backbone.depth = 34
    other.dump(tmp_path / "other.py")
    assert "does not fit" in refused("steer", tmp_path / "other.py", *inputs[2:])


def test_without_its_training_set_a_class_that_no_image_has_is_not_favoured(cli, stock, tmp_path):
    config = Config.fromfile(stock / "stock.py")
    config.train_dataloader.dataset.data_root = str(tmp_path / "elsewhere")
    config.dump(tmp_path / "moved.py")
    for name in ("ant", "bee"):
        shutil.copytree(stock / "val" / name, tmp_path / "val" / name)
    model = tmp_path / "model.pth"
    options = "--data", tmp_path / "val", "--out", model
    result = cli("steer", tmp_path / "moved.py", stock / "epoch_8.pth", *options)
    assert "No labelled image is of fly" in result.err
    assert IPEInferencer(model).steerer.fitted.calibration.bias.abs().max() < 0.1
