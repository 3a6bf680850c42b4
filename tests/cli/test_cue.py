import json
import shutil
from itertools import product

import numpy as np
import pytest
import torch
from mmengine.logging import MMLogger
from safetensors.torch import load_file

from mmpretrain_ipe import IPEInferencer
from mmpretrain_ipe.apis.configs import CONFIGS, load_config
from mmpretrain_ipe.cues.clip_model import ClipSource
from mmpretrain_ipe.datasets.loaders import CachedLoader
from mmpretrain_ipe.models.classifier import IPEClassifier
from tests.cues.mock_llm import serving
from tests.cues.tiny_clip import write_tiny_clip

COUNTS = dict(apple=14, bear=10, castle=8, dolphin=6, elephant=4, forest=3)
CLASSES = list(COUNTS)
KEY = "sk-not-a-real-key"
SCRATCH, PEFT = "cue/resnet32_cifar100lt", "cue/clip_adaptformer_cifar100lt"
WITH_CUES = sorted(
    str(path.relative_to(CONFIGS).with_suffix(""))
    for pattern in ("cue/*.py", "ipe/*cifar100lt*_cue.py", "ipe/*cifar100lt*_clip.py")
    for path in CONFIGS.glob(pattern)
)
OFF = {f"model.cue_losses.{cue}.loss_weight": 0 for cue in ("vlm", "llm")}
HEADS = {
    "LinearClsHead": "dict(type='LinearClsHead', loss=dict(type='LogitAdjustedLoss'))",
    "ExpertHead": "dict(type='ExpertHead', taus=(1.0,))",
    "HyperExpertHead": "dict(type='HyperExpertHead')",
}


def next_class(asked):
    """Answers that each class resembles the one after it."""
    return json.dumps({name: [CLASSES[(CLASSES.index(name) + 1) % 6]] for name in asked})


@pytest.fixture(scope="module")
def clip_name(tmp_path_factory):
    return write_tiny_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="module")
def photos(make_photos, tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    make_photos(root / "train", COUNTS)
    for seed, split in enumerate(("val", "test"), start=1):
        make_photos(root / split, dict.fromkeys(CLASSES, 2), seed=seed)
    return root


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("CUE_LLM_API_KEY", KEY)
    with serving(next_class) as server:
        yield server


@pytest.fixture
def arguments(clip_name, photos, server):
    """What follows a command, for a config shrunken to the tiny CLIP and the mock LLM."""

    def shrunken(name, options=None, data=photos):
        config = load_config(name)
        small = {"train_cfg.max_epochs": 1, "train_dataloader.batch_size": 16}
        for loader in ("train_dataloader", "val_dataloader", "test_dataloader"):
            small |= {f"{loader}.num_workers": 0, f"{loader}.dataset.pipeline.0.size": 32}
        cues = {"ExpandLabelsVLM": dict(model=clip_name), "ExpandLabelsLLM": server.settings}
        for number, step in enumerate(config.train_dataloader.dataset.pipeline):
            for key, value in cues.get(step["type"], {}).items():
                small[f"train_dataloader.dataset.pipeline.{number}.{key}"] = value
        backbone = {
            "CLIPViT": dict(model=clip_name, img_size=32),
            "ResNet": dict(depth=18, stem_channels=4, base_channels=2, init_cfg=None),
            "ExpertResNetCIFAR": dict(depth=8),
        }[config.model.backbone.type]
        small |= {f"model.backbone.{key}": value for key, value in backbone.items()}
        if "imbalance" in config.data_source:
            small["data_source.imbalance"] = None
        if "embedding" in config.model.get("cue_losses", ()):
            small["model.cue_losses.embedding.embed_dims"] = 16
        flags = [f"{key}={value}" for key, value in (small | (options or {})).items()]
        return [name, "--data", data, "--cfg-options", *flags]

    return shrunken


@pytest.fixture
def train(cli, arguments, tmp_path):
    def run(name, options=None, *flags, work_dir="work", **data):
        work_dir = tmp_path / work_dir
        result = cli("train", *arguments(name, options, **data), "--work-dir", work_dir, *flags)
        assert result.code == 0, result.err
        result.work_dir = work_dir
        result.weights = torch.load(work_dir / "model.pth", weights_only=True)["state_dict"]
        return result

    return run


@pytest.fixture
def build_cues(cli, arguments, tmp_path):
    def run(*config):
        # In a process of its own, the command would not inherit an earlier run's logger.
        MMLogger.get_instance(str(tmp_path))
        result = cli("build_cues", *arguments(*config))
        assert result.code == 0, result.err
        return result.out

    return run


@pytest.fixture
def steps(monkeypatch):
    """Each training step's targets and losses."""
    seen, loss = [], IPEClassifier.loss

    def watched(model, inputs, targets):
        seen.append((targets, loss(model, inputs, targets)))
        return seen[-1][1]

    monkeypatch.setattr(IPEClassifier, "loss", watched)
    return seen


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: pytest.fail(f"{name} was called"))


def write_lists(source, photos, root):
    """Lay the photos out as the published lists do, in folders that are numbered."""
    for split in ("train", "val", "test"):
        lines = []
        for label, name in enumerate(CLASSES):
            folder = shutil.copytree(photos / split / name, root / split / str(label))
            lines += [f"{path.relative_to(root)} {label}\n" for path in folder.iterdir()]
        if source[split]:
            (root / source[split]).write_text("".join(lines))
    (root / "species.txt").write_text("\n".join(CLASSES))
    return root


@pytest.mark.parametrize(("head", "cutmix"), list(product(HEADS, (0.0, 1.0))))
def test_cues_are_mixed_as_labels_are_whether_cached_or_streamed(
    train, steps, tmp_path, monkeypatch, head, cutmix
):
    config = tmp_path / "mine.py"
    config.write_text(
        f"_base_ = 'mmpretrain_ipe::{SCRATCH}'\n"
        f"model = dict(head=dict(_delete_=True, **{HEADS[head]}))\n"
        f"data_preprocessor = dict(mixing=dict(alpha=4.0, cutmix={cutmix}))\n"
    )
    top_2 = {"train_dataloader.dataset.pipeline.1.top_k": 2}
    cached = train(config, top_2)
    forbid(monkeypatch, CachedLoader, "fill")
    no_cache = {f"{split}_dataloader.cache": False for split in ("train", "val")}
    streamed = train(config, top_2 | no_cache, work_dir="streamed")

    torch.testing.assert_close(streamed.weights, cached.weights, rtol=0, atol=0)
    assert len(steps) == 4
    for targets, losses in steps:
        label = targets["label"]
        assert label.amax(1).min() < 1
        torch.testing.assert_close(targets["llm"], label + label.roll(1, dims=1))
        torch.testing.assert_close(targets["vlm"].sum(1), torch.full((16,), 3.0))
        assert (targets["vlm"] >= label - 1e-6).all()
        assert losses["loss_vlm"].requires_grad and losses["loss_llm"].requires_grad


def test_weights_of_zero_build_no_cues_and_train_the_baseline(train, server, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        forbid(patch, ClipSource, "load")
        plain = train(SCRATCH, OFF, work_dir="plain").weights
    assert not server.seen and not (tmp_path / "cache/mmpretrain_ipe/cues").exists()
    torch.testing.assert_close(plain, train("baselines/balanced_softmax").weights, rtol=0, atol=0)

    only_clip = train(SCRATCH, {"model.cue_losses.llm.loss_weight": 0}, work_dir="clip").weights
    assert not server.seen
    both = train(SCRATCH, work_dir="both").weights
    assert not torch.equal(plain["head.weight"], only_clip["head.weight"])
    assert not torch.equal(only_clip["head.weight"], both["head.weight"])


def test_the_key_reaches_the_server_and_no_file_or_log(train, server, tmp_path):
    result = train(SCRATCH)
    assert KEY in server.seen[0]["headers"]
    written = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert {".py", ".log", ".pth", ".npy"} <= {path.suffix for path in written}
    assert server.settings["endpoint"].encode() in written[result.work_dir / "model.pth"]
    assert not [path for path, content in written.items() if KEY.encode() in content]
    assert "100 tokens" in result.out and KEY not in result.out + result.err


def test_a_refused_key_is_one_line_without_the_key(refused, arguments, server):
    server.reply = lambda asked: (401, json.dumps(dict(error=dict(message=f"{KEY} is wrong"))))
    line = refused("build_cues", *arguments(SCRATCH))
    assert "*** is wrong" in line and "CUE_LLM_API_KEY" in line and KEY not in line


def test_cues_built_ahead_leave_training_nothing_to_build(build_cues, train, server, monkeypatch):
    first = build_cues(SCRATCH)
    assert "CLIP looks at 45 images" in first and "1 queries; the server counted 100" in first
    assert "(apple)" in first and "LLM: bear\n" in first and "LLM: apple\n" in first
    forbid(monkeypatch, ClipSource, "load")
    again = build_cues(SCRATCH)
    assert "CLIP looks" not in again and "for 0 tokens" in again
    assert again.partition("are ready")[2] == first.partition("are ready")[2]
    train(SCRATCH)
    assert len(server.seen) == 1


def test_build_cues_names_a_config_that_has_none(refused, arguments):
    assert "without cues" in refused("build_cues", "ipe/resnet20_digitslt")
    assert "without cues" in refused("build_cues", *arguments(SCRATCH, OFF))


def test_a_peft_checkpoint_refuses_other_base_weights(train, cli, refused, photos, tmp_path):
    base = tmp_path / "base"
    model = (
        train(PEFT, OFF | {"model.backbone.model": write_tiny_clip(base)}).work_dir / "model.pth"
    )
    weights = load_file(base / "open_clip_model.safetensors")
    (base / "open_clip_model.safetensors").unlink()
    torch.save(weights, base / "open_clip_pytorch_model.bin")
    assert cli("predict", model, photos / "val").code == 0
    weights["visual.positional_embedding"][3, 0] += 1e-3
    torch.save(weights, base / "open_clip_pytorch_model.bin")
    assert "other base weights" in refused("predict", model, photos / "val")
    released = torch.load(model)
    del released["base_weights"]
    torch.save(released, model)
    assert cli("predict", model, photos / "val").code == 0


def test_a_peft_checkpoint_is_small_resumes_and_predicts(train, server, photos, tmp_path):
    options = {"train_cfg.max_epochs": 2, "model.backbone.peft.rank": 4}
    whole = train(PEFT, options)
    assert all(name.startswith("head.") or ".beside_mlp." in name for name in whole.weights)
    assert whole.weights["backbone.blocks.0.beside_mlp.up.weight"].any()
    first_epoch = whole.work_dir / "epoch_1.pth"
    assert torch.load(first_epoch, weights_only=True)["state_dict"].keys() == whole.weights.keys()
    resumed = train(PEFT, options, "--resume", first_epoch, work_dir="resumed")
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)

    shutil.rmtree(tmp_path / "cache")
    inferencer = IPEInferencer(whole.work_dir / "model.pth", verbose=False)
    saved = torch.load(whole.work_dir / "model.pth", weights_only=True)
    scores = np.stack([result["pred_scores"] for result in inferencer(photos / "val")])
    # Training kept the same images' features, so these scores owe nothing to the loaded backbone.
    expected = next(inferencer.steering.decisions(saved["held_out_features"])).scores
    np.testing.assert_allclose(scores, expected, atol=2e-3)
    assert len(server.seen) == 1 and not (tmp_path / "cache/mmpretrain_ipe/cues").exists()


@pytest.mark.parametrize("name", WITH_CUES)
def test_a_shrunken_config_trains_with_its_cues(train, steps, photos, tmp_path, read_metrics, name):
    config = load_config(name)
    options, data = {}, photos
    if config.data_source.type == "SplitListSource":
        data = write_lists(config.data_source, photos, tmp_path / "lists")
        if "inaturalist" not in name:
            options["data_source.classes"] = "species.txt"
    result = train(name, options, data=data)
    cues = ("vlm", "embedding") if name.endswith("_clip") else ("vlm", "llm")
    for _, losses in steps:
        assert all(0 < losses[f"loss_{part}"] < np.inf for part in ("cls", *cues))
    assert len(steps) == 2 and "lt/top1" in read_metrics(result.work_dir)
    marks = dict(
        lora="blocks.2.query.lora_up",
        adapter="blocks.2.after_mlp",
        adaptformer="blocks.2.beside_mlp",
        vpt_deep="blocks.2.prompts",
        vpt_shallow="blocks.0.prompts",
        reslt="head.norms",
        la="head.fc",
    )
    for method, mark in marks.items():
        named = f"_{method}_" in name or (method == "vpt_shallow" and "vpt_deep" in name)
        assert any(mark in key for key in result.weights) == named


def test_numbered_classes_are_refused_until_they_are_named(refused, arguments, photos, tmp_path):
    name = "cue/clip_adaptformer_inaturalist2018"
    data = write_lists(load_config(name).data_source, photos, tmp_path / "lists")
    (data / "species.txt").unlink()
    assert "species.txt" in refused("build_cues", *arguments(name, data=data))
    unnamed = arguments(name, {"data_source.classes": None}, data)
    assert "Name the classes in words" in refused("build_cues", *unnamed)
