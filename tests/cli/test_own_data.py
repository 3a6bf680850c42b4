import csv
import json
import re
import shlex
from itertools import cycle, product
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image

import mmpretrain_ipe
from mmpretrain_ipe.apis.configs import load_config
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.engine.backbone_inputs import with_backbone_inputs
from mmpretrain_ipe.engine.hooks import fine_tuning
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.backbones.timm_features import TimmFeatures
from mmpretrain_ipe.models.classifier import IPEClassifier
from tests.cues.tiny_clip import write_tiny_clip

COUNTS = {"apple": 16, "pear": 9, "leek": 5}
SMALL = "model.backbone.img_size=28"
SHORT = "train_cfg.max_epochs=2", "train_dataloader.sampler.at_least=48"


def blocks(root, language):
    page = (root / "docs/own_data.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


@pytest.fixture(scope="module")
def photos(tmp_path_factory, make_photos):
    return make_photos(tmp_path_factory.mktemp("own") / "photos", COUNTS)


@pytest.fixture
def tiny_dino(monkeypatch):
    """Stands a random ViT of three narrow blocks in for the published one, the same every time."""
    create = timm.create_model

    def create_tiny(name, pretrained, pretrained_cfg_overlay, **options):
        if "dinov2" in name:
            options |= dict(depth=3, embed_dim=24, init_values=1.0)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return create(name, **options)

    monkeypatch.setattr(timm, "create_model", create_tiny)
    return lambda size: TimmFeatures(img_size=size).state_dict()


def train(name, photos, work_dir, options=()):
    options = {"train_cfg.max_epochs": 1, "train_dataloader.sampler.at_least": 128, **dict(options)}
    result = mmpretrain_ipe.train(f"ipe/{name}", photos, work_dir, cfg_options=options)
    return load_model(result.checkpoint)[0], result.metrics


def test_the_documented_commands_lead_from_photos_to_labels_a_report_and_onnx(
    root, cli, photos, make_photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("photos").symlink_to(photos)
    make_photos(Path("new_photos"), dict.fromkeys(COUNTS, 2), seed=1)
    commands = [shlex.split(line) for block in blocks(root, "bash") for line in block.splitlines()]
    assert [Path(c[1]).stem for c in commands] == ["train", "report", "predict", "export"]
    for _, tool, *arguments in commands:
        assert (root / tool).is_file()
        result = cli(Path(tool).stem, *arguments)
        assert result.code == 0, result.err
        # From here on there is only model.pth, which must not ask for the published weights.
        monkeypatch.setattr("timm.models._builder.load_pretrained", None)

    assert json.loads(Path("work_dirs/own_data/metrics.json").read_text())["lt/balanced"] == 100
    assert "leek" in Path("work_dirs/own_data/report.html").read_text(encoding="utf-8")
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    assert len(rows) == 6 and all(row["label"] == Path(row["path"]).parent.name for row in rows)
    images = np.stack([np.asarray(Image.open(row["path"])) for row in rows])
    scores, _, names = onnxruntime.InferenceSession("model.onnx").run(None, {"images": images})
    assert list(names) == [row["label"] for row in rows]
    assert scores.max(1) == pytest.approx([float(row["score"]) for row in rows], abs=0.03)


@pytest.mark.parametrize(
    ("setting", "size", "mean"),
    [({"img_size": 56}, 56, [0.485, 0.456, 0.406]), ({"arch": "test_resnet"}, 160, [0.5] * 3)],
)
def test_one_setting_changes_the_backbone_and_its_inputs(
    tiny_dino, photos, tmp_path, setting, size, mean
):
    options = {f"model.backbone.{key}": value for key, value in setting.items()}
    model, _ = train("own_data", photos, tmp_path, options)
    assert model.input_size == (size, size)
    assert model.data_preprocessor.mean.flatten().tolist() == pytest.approx(mean)
    results = mmpretrain_ipe.IPEInferencer(tmp_path / "model.pth")(photos)
    assert all(result["pred_class"] == Path(result["path"]).parent.name for result in results)


def test_a_model_that_stores_no_img_size_opens_at_its_own(tiny_dino, photos, tmp_path):
    train("own_data", photos, tmp_path, {"model.backbone.img_size": 28})
    saved = torch.load(tmp_path / "model.pth")
    saved["config"]["model"]["backbone"]["img_size"] = None
    torch.save(saved, tmp_path / "model.pth")
    assert load_model(tmp_path / "model.pth")[0].backbone.img_size == 28


def test_a_mark_at_the_edge_of_a_wide_image_is_seen(tiny_dino, tmp_path):
    random = np.random.default_rng(0)
    for split, name, number in product(("train", "test"), ("sound", "marked"), range(6)):
        pixels = random.integers(100, 140, (16, 64, 3), dtype=np.uint8)
        if name == "marked":
            pixels[:, :12] = 255, 0, 0
        (tmp_path / "wide" / split / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "wide" / split / name / f"{number}.png")
    assert train("own_data", tmp_path / "wide", tmp_path / "run")[1]["lt/balanced"] == 100


def test_no_command_encodes_a_photo_twice(tiny_dino, cli, make_photos, tmp_path, monkeypatch):
    encode, encoded = IPEClassifier.encode, []

    def counting(model, pixels, flip=False):
        encoded.extend(image for image in pixels if image.any())
        return encode(model, pixels, flip)

    monkeypatch.setattr(IPEClassifier, "encode", counting)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    photos, model = make_photos(tmp_path / "photos", COUNTS), tmp_path / "run/model.pth"
    _, uncached = train("own_data", photos, tmp_path / "run", {"feature_cache": False})
    assert cli("report", model).code == 0 and not list(tmp_path.rglob("*.sqlite"))

    encoded.clear()
    assert train("own_data", photos, tmp_path / "run")[1] == pytest.approx(uncached, abs=0.01)
    test = "test", "ipe/own_data", model, "--data", photos, "--work-dir", tmp_path / "test"
    for command in (test, ("report", model), ("predict", model, photos)):
        assert cli(*command).code == 0
    assert len(encoded) == sum(COUNTS.values())

    make_photos(photos, {"plum": 4}, seed=5)
    train("own_data", photos, tmp_path / "run")
    assert len(encoded) == sum(COUNTS.values()) + 4


def backbone_change(model, start):
    return max((model.backbone.state_dict()[k] - v).abs().max() for k, v in start.items())


def test_the_closing_command_fine_tunes_and_can_be_resumed(
    tiny_dino, cli, photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    frozen = cli("train", "ipe/own_data", "--data", photos, "--cfg-options", SMALL)
    assert backbone_change(load_model("work_dirs/own_data/model.pth")[0], tiny_dino(28)) == 0
    offer = re.search(r"fine-tuning \(about \d+ min here\):  .* (train .*)", frozen.out)[1]
    command = [*shlex.split(offer), *SHORT]
    assert SMALL in command
    # Which of two good models wins is chance, so the losses are given. The frozen model is last.
    losses = cycle([0.0, 0.0, 1.0, 1.0])
    monkeypatch.setattr(fine_tuning, "balanced_loss", lambda *_: next(losses))
    assert "The fine-tuned model is kept" in cli(*command).out
    tuned = load_model("work_dirs/own_data_finetune/model.pth")[0]
    assert 0 < backbone_change(tuned, tiny_dino(28)) < 1e-2
    assert torch.equal(tuned.backbone.network.pos_embed, tiny_dino(28)["network.pos_embed"])

    start = "work_dirs/own_data_finetune/epoch_1.pth"
    assert cli(*command, "--resume", start, "--work-dir", "resumed").code == 0
    torch.testing.assert_close(load_model("resumed/model.pth")[0].state_dict(), tuned.state_dict())


def test_the_closing_command_keeps_a_size_that_is_only_another_networks_default(
    tiny_dino, cli, photos, tmp_path
):
    options = "model.backbone.arch=test_resnet", "model.backbone.img_size=154"
    place = "--data", photos, "--work-dir", tmp_path
    result = cli("train", "ipe/own_data", *place, "--cfg-options", *options)
    assert set(options) <= set(re.search(r"try fine-tuning .*", result.out)[0].split())


@pytest.mark.parametrize("resumed", [False, True])
def test_fine_tuning_that_does_harm_gives_the_frozen_model(
    tiny_dino, cli, photos, tmp_path, resumed, monkeypatch
):
    # A new probe tells these colours apart even behind a ruined backbone, so the losses are given.
    losses = cycle([1.0, 1.0, 0.0, 0.0])
    monkeypatch.setattr(fine_tuning, "balanced_loss", lambda *_: next(losses))
    options = SMALL, *SHORT, "optim_wrapper.optimizer.lr=50"
    command = "train", "ipe/own_data_finetune", "--data", photos, "--work-dir", tmp_path
    result = cli(*command, "--cfg-options", *options)
    if resumed:
        result = cli(*command, "--resume", "--cfg-options", *options)
    assert "The frozen model is kept" in result.out
    assert backbone_change(load_model(tmp_path / "model.pth")[0], tiny_dino(28)) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["lt/balanced"] == 100
    # It has learnt from the held-out images too, as the default config's model has.
    plain, figures = train("own_data", photos, tmp_path / "plain", {"model.backbone.img_size": 28})
    kept = load_model(tmp_path / "model.pth")
    torch.testing.assert_close(kept.network.head.centre, plain.head.centre)
    assert kept.checkpoint["cross_validated"]["cv/images"] == figures["cv/images"]

    insisting = "default_hooks.probe.fall_back=False"
    assert cli(*command, "--resume", "--cfg-options", *options, insisting).code == 0
    assert backbone_change(load_model(tmp_path / "model.pth")[0], tiny_dino(28)) > 0


@pytest.mark.parametrize("reason", ["given", "tested"])
def test_fine_tuning_never_trains_on_validation_images_that_are_given_or_tested(
    tiny_dino, cli, make_photos, tmp_path, reason
):
    make_photos(tmp_path / "photos/train", COUNTS)
    options = [SMALL, *SHORT, "data_preprocessor.augments.0.vertical=False"]
    if reason == "given":
        make_photos(tmp_path / "photos/val", dict.fromkeys(COUNTS, 3), seed=1)
    else:
        options.append("test_dataloader.dataset.split=val")
    place = "--data", tmp_path / "photos", "--work-dir", tmp_path / "run"
    result = cli("train", "ipe/own_data_finetune", *place, "--cfg-options", *options)
    assert "model is kept" in result.out and "held-out images too" not in result.out
    assert re.search(r"Calibrating on \d+ held-out images", result.out)


def test_peft_trains_its_adapters(photos, tmp_path):
    options = {"model.backbone.model": write_tiny_clip(tmp_path / "clip")}
    trained, _ = train("own_data_peft", photos, tmp_path / "trained", options)
    options["optim_wrapper.optimizer.lr"] = 0.0
    idle, _ = train("own_data_peft", photos, tmp_path / "idle", options)
    assert backbone_change(trained, idle.backbone.state_dict()) > 0
    assert torch.allclose(idle.head.weight[0], idle.backbone.class_weights(idle.classes), atol=1e-5)


def test_cues_change_the_head(tiny_dino, photos, tmp_path):
    (tmp_path / "like.json").write_text('{"apple": ["pear"], "pear": ["apple"], "leek": []}')
    options = {
        "train_dataloader.dataset.pipeline.1.model": write_tiny_clip(tmp_path / "clip"),
        "train_dataloader.dataset.pipeline.1.cache_dir": str(tmp_path),
        "train_dataloader.dataset.pipeline.2.file": str(tmp_path / "like.json"),
    }
    plain, _ = train("own_data", photos, tmp_path / "plain")
    cued, metrics = train("own_data_cue", photos, tmp_path / "cued", options)
    assert (plain.head.weight - cued.head.weight).abs().max() > 1e-3
    assert metrics["lt/balanced"] == 100


def test_one_image_a_class_is_enough(tiny_dino, make_photos, tmp_path):
    make_photos(tmp_path / "photos/train", {"apple": 1, "leek": 1})
    make_photos(tmp_path / "photos/test", {"apple": 3, "leek": 3}, seed=1)
    assert train("own_data", tmp_path / "photos", tmp_path / "run")[1]["lt/balanced"] == 100


def test_starting_from_a_checkpoint_keeps_its_whitening(tiny_dino, photos, tmp_path):
    first, _ = train("own_data", photos, tmp_path / "first")
    options = {"load_from": str(tmp_path / "first/model.pth"), "data_source.seed": 1}
    second, _ = train("own_data", photos, tmp_path / "second", options)
    assert torch.equal(first.head.whitening, second.head.whitening)


def test_the_backbone_takes_a_local_file_and_keeps_its_weights(tmp_path):
    state = timm.create_model("vit_small_patch14_dinov2", img_size=28).state_dict()
    torch.save(state, tmp_path / "weights.pth")
    backbone = TimmFeatures(img_size=28, pretrained=str(tmp_path / "weights.pth"))
    backbone.init_weights()
    assert all(
        torch.equal(value, state[key]) for key, value in backbone.network.state_dict().items()
    )
    with pytest.raises(UserError, match=r"no file .*missing"):
        TimmFeatures(img_size=28, pretrained=str(tmp_path / "missing.pth"))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("train_dataloader.dataset.pipeline.0.size=224", "224x224 px"),
        ("model.backbone.img_size=100", "multiple of 14"),
        ("model.backbone.arch=tiny", "small, base, large"),
        ("model.backbone.arch=resnet18.a1_in1", "such as resnet18.a1_in1k"),
        ("model.backbone.arch=local-dir:weights", "timm has no network"),
        ("model.head.shrinkage=0", "above 0"),
    ],
)
def test_a_bad_setting_is_named(tiny_dino, refused, photos, tmp_path, option, cause):
    flags = "--data", photos, "--work-dir", tmp_path, "--cfg-options", option
    assert cause in refused("train", "ipe/own_data", *flags)


def test_the_cifar_config_enlarges_the_images_for_its_backbone():
    config = with_backbone_inputs(load_config("ipe/dinov2_cifar100lt"))
    loaders = config.train_dataloader, config.val_dataloader, config.test_dataloader
    assert [loader.dataset.pipeline[0].size for loader in loaders] == [224] * 3
    assert config.data_preprocessor == dict(
        augments=[], mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )
