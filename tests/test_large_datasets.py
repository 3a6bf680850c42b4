import os
import tarfile

import pytest
import torch
from mmengine.dataset import DefaultSampler

import mmpretrain_ipe
from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.preference.scenarios import make_scenarios
from mmpretrain_ipe.preference.shares import scenario_shares

SCENARIOS = {scenario.name: scenario for scenario in make_scenarios((50, 5, 3))}
SHRUNKEN = {
    "model.backbone.init_cfg": None,
    "model.backbone.resnet.depth": 50,
    "model.backbone.resnet.stem_channels": 4,
    "model.backbone.resnet.base_channels": 2,
    "train_cfg.max_epochs": 1,
    "train_dataloader.batch_size": 16,
    **{f"{s}_dataloader.dataset.pipeline.0.size": 32 for s in ("train", "val", "test")},
    **{f"{s}_dataloader.num_workers": 0 for s in ("train", "val", "test")},
}


@pytest.fixture(scope="module")
def published(root):
    """Images of each class, by the name of the published list."""
    path = root.parent / "shared/data/split_lists.tar.xz"
    if not path.exists():
        pytest.skip(f"the published split lists are not at {path}")
    with tarfile.open(path) as archive:
        texts = {m.name: archive.extractfile(m).read() for m in archive if m.name.endswith(".txt")}
    return {
        name.removeprefix("./").removesuffix(".txt"): torch.tensor(
            [int(line.split()[-1]) for line in text.splitlines()]
        ).bincount()
        for name, text in texts.items()
    }


def kept_images(name, train_counts, test_counts):
    shares = scenario_shares(SCENARIOS[name], train_counts, test_counts)
    return (shares / shares.max() * test_counts[0]).round().long()


@pytest.mark.parametrize("name", ["forward50", "forward5", "backward50"])
def test_places_scenarios_are_the_published_ones_up_to_ties(published, name):
    train, theirs = published["Places_LT_train"], published[f"Places_LT_{name}"]
    ours = kept_images(name, train, published["Places_LT_test"])
    for count in train.unique():
        assert sorted(ours[train == count]) == sorted(theirs[train == count])


@pytest.mark.parametrize(
    ("lists", "test", "ratio", "stray"),
    # iNaturalist's lists are a few images short of their formula, and leave some classes empty.
    [("ImageNet_LT", "test", 50, [0, 0]), ("iNaturalist18", "val", 3, [1, 11])],
)
def test_without_a_training_list_one_ranking_explains_both_published_lists(
    published, lists, test, ratio, stray
):
    names, test_counts = (f"forward{ratio}", f"backward{ratio}"), published[f"{lists}_{test}"]
    theirs = torch.zeros(2, len(test_counts), dtype=torch.long)
    for row, name in zip(theirs, names, strict=True):
        row[: len(published[f"{lists}_{name}"])] = published[f"{lists}_{name}"]
    ours = torch.stack([kept_images(name, theirs[0] - theirs[1], test_counts) for name in names])
    assert (ours - theirs).abs().sum(1).tolist() == stray


@pytest.mark.parametrize(
    ("name", "classes", "scenarios"),
    [
        ("resnext50_imagenetlt", 1000, 11),
        ("resnet152_placeslt", 365, 11),
        ("resnet50_inaturalist2018", 8142, 5),
    ],
)
def test_a_shrunken_config_runs_at_the_real_class_count(
    name, classes, scenarios, make_photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(DefaultSampler, "__len__", lambda sampler: min(48, sampler.num_samples))
    photos = list(make_photos(tmp_path, {"photos": 8}, size=40, suffix=".jpg").rglob("*.jpg"))
    source = load_config(f"ipe/{name}").data_source
    parts = {"train": [*range(classes), *[0] * 120, *[1] * 30], "val": range(8), "test": range(8)}
    for part, labels in parts.items():
        if source[part]:
            for number in range(len(labels)):
                os.link(photos[number % 8], tmp_path / f"{part}{number}.jpg")
            lines = (f"{part}{number}.jpg {label}\n" for number, label in enumerate(labels))
            (tmp_path / source[part]).write_text("".join(lines))
    options = dict(SHRUNKEN)
    if "resnext" in name:
        options |= {"model.backbone.resnet.groups": 2, "model.backbone.resnet.width_per_group": 1}
    result = mmpretrain_ipe.train(f"ipe/{name}", tmp_path, tmp_path / "work", cfg_options=options)
    assert sum(key.startswith("vector/") for key in result.metrics) == scenarios + 1
    saved = torch.load(result.checkpoint, weights_only=True)
    assert saved["state_dict"]["head.weight"].shape[:2] == (3, classes)
    assert len(saved["held_out_labels"]) == (8 if source["val"] else 0)
