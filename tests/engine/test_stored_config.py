"""Opening a checkpoint runs nothing that the checkpoint names."""

import pickle
import sys
from pathlib import Path

import pytest
import torch
from mmpretrain.registry import MODELS
from PIL import Image

from mmpretrain_ipe import IPEInferencer, UserError
from tests.apis.checkpoints import noise, write_model

MODULES = ("planted", "planted.registry", "mc")
CALL = dict(type="planted.run")
RESNET = dict(type="ResNet", depth=18, base_channels=4, stem_channels=4)
TIMM = dict(type="TIMMBackbone", model_name="resnet10t")


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Open an edited checkpoint beside code that leaves a mark if it is imported or unpickled."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    mark = "open('ran', 'w').close()\nfrom torch.nn import BatchNorm2d as run\n"
    Path("planted").mkdir()
    Path("planted/__init__.py").write_text(mark)
    Path("mc.py").write_text(mark)
    Path("answers.pkl").write_bytes(pickle.dumps(Touch()))

    def open_edited(edit):
        stored = torch.load(write_model(tmp_path / "model.pth"))
        edit(stored)
        torch.save(stored, "model.pth")
        return IPEInferencer("model.pth")

    yield open_edited
    for name in MODULES:
        sys.modules.pop(name, None)
    assert not (tmp_path / "ran").exists()


def pipeline(stored):
    return stored["config"]["test_dataloader"]["dataset"]["pipeline"]


@pytest.mark.parametrize(
    "change",
    [
        CALL,
        dict(backbone=CALL),
        dict(backbone=dict(type="planted")),
        dict(backbone=dict(type="mmpretrain.planted.run")),
        dict(backbone=dict(type=torch.device)),
        dict(neck=[CALL]),
        dict(head=dict(type="ExpertHead", loss=CALL)),
        dict(data_preprocessor=dict(augments=[CALL])),
        dict(_scope_="planted"),
        dict(backbone={**RESNET, "_scope_": "planted"}),
        dict(backbone={**RESNET, "norm_cfg": CALL}),
        dict(backbone={**TIMM, "norm_layer": "planted.run"}),
    ],
    ids=str,
)
def test_unregistered_names_are_refused(opened, change):
    with pytest.raises(UserError, match="not a registered component"):
        opened(lambda stored: stored["config"]["model"].update(change))


@pytest.mark.parametrize(
    "change",
    [
        dict(backbone=dict(type="HuggingFaceClassifier", model_name=".", trust_remote_code=True)),
        dict(head=dict(type="VQAGenerationHead", decoder=RESNET, answer_list_path="answers.pkl")),
        dict(backbone=dict(type="CLIPGenerator", tokenizer_path="answers.pkl")),
    ],
    ids=["remote code", "pickled answers", "pickled weights"],
)
def test_components_that_run_their_arguments_are_refused(opened, change):
    with pytest.raises(UserError, match="can run code"):
        opened(lambda stored: stored["config"]["model"].update(change))


@pytest.mark.parametrize("step", [CALL, dict(type="Albu", transforms=[CALL])])
def test_a_pipeline_only_loads_and_resizes(opened, step):
    with pytest.raises(UserError, match=step["type"]):
        opened(lambda stored: pipeline(stored).append(step))


def test_the_planted_code_does_run_without_the_guard(opened, tmp_path):
    write_model(tmp_path / "own.pth", backbone={**TIMM, "norm_layer": "planted.run"})
    (tmp_path / "ran").unlink()


def test_pickled_code_is_refused(opened):
    with pytest.raises(UserError, match="more than plain data"):
        opened(lambda stored: stored.update(meta=Touch()))


def test_imports_starting_weights_and_file_backends_are_ignored(opened):
    def edit(stored):
        stored["meta"] = dict(config="import planted")
        stored["config"]["custom_imports"] = dict(imports=["planted"])
        start = dict(type="Pretrained", checkpoint="answers.pkl")
        stored["config"]["model"]["backbone"]["init_cfg"] = start
        backend = dict(backend="memcached", server_list_cfg="", client_cfg="", sys_path=".")
        pipeline(stored)[:] = [dict(type="LoadImageFromFile", backend_args=backend)]

    Image.fromarray(noise(1)[0]).save("image.png")
    assert opened(edit)("image.png")[0]["error"] is None


def test_lookups_are_unrestricted_afterwards(opened):
    with pytest.raises(UserError):
        opened(lambda stored: stored["config"]["model"].update(CALL))
    assert MODELS.get("torch.nn.Linear") is torch.nn.Linear


@pytest.mark.parametrize(
    "backbone",
    [
        {**RESNET, "norm_cfg": dict(type="GN", num_groups=2), "conv_cfg": dict(type="Conv2d")},
        dict(type="mmpretrain.MobileNetV2", widen_factor=0.1, act_cfg=dict(type="HSwish")),
        dict(
            type="ConvNeXt",
            arch=dict(depths=[1] * 4, channels=[4] * 4),
            norm_cfg=dict(type="LN2d"),
            act_cfg=dict(type="GELU"),
        ),
        dict(
            type="VisionTransformer",
            arch=dict(embed_dims=8, num_layers=1, num_heads=2, feedforward_channels=8),
            img_size=32,
            norm_cfg=dict(type="LN"),
            init_cfg=[dict(type="Kaiming", layer="Conv2d")],
        ),
        {**TIMM, "norm_layer": "BN"},
    ],
    ids=lambda backbone: backbone["type"],
)
def test_stock_backbones_with_nested_types_open(tmp_path, backbone):
    checkpoint = write_model(tmp_path / "model.pth", size=32, backbone=backbone)
    assert IPEInferencer(checkpoint)(noise(1))[0]["pred_scores"].sum() == pytest.approx(1)
