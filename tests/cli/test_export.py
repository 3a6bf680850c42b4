import json
from functools import partial

import numpy as np
import onnxruntime
import pytest
import timm
from PIL import Image
from sklearn.datasets import load_digits

from mmpretrain_ipe import IPEInferencer, Preference, export_onnx
from mmpretrain_ipe.apis import export
from mmpretrain_ipe.fileio.outputs import writing
from tests.apis.checkpoints import CLASSES, noise, scores, write_model
from tests.cues.tiny_clip import write_tiny_clip

STOCK = dict(
    backbone=dict(type="ResNet_CIFAR", depth=18, base_channels=4, stem_channels=4, num_stages=1)
    | dict(strides=(1,), dilations=(1,), out_indices=(0,)),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(type="LinearClsHead"),
)


def run(path, images, **more):
    session = onnxruntime.InferenceSession(str(path))
    return session.run(["scores", "labels", "names"], {"images": images, **more})


def check(path, checkpoint, wish, shapes=((1, 23, 40), (5, 33, 70)), **more):
    """Compare with the inferencer, whose images go through the real pipeline."""
    inferencer = IPEInferencer(checkpoint)
    for shape in shapes:
        images = noise(*shape)
        found, labels, names = run(path, images, **more)
        expected = inferencer(images[..., ::-1], wish)
        np.testing.assert_allclose(found, scores(expected), atol=1e-3)
        assert list(names) == [inferencer.classes[label] for label in found.argmax(1)]
        assert list(labels) == list(found.argmax(1))
    # The comparison means something only if scores differ by more than its tolerance.
    assert np.ptp(found, axis=0).max() > 5e-3


def test_our_resnet_with_the_preference_as_inputs(cli, tmp_path):
    classes = ["cat", "狼", "=dog", "leek"]
    checkpoint = write_model(tmp_path / "model.pth", classes)
    assert cli("export", checkpoint, "--preference-inputs").code == 0
    out = tmp_path / "model.onnx"
    for vector, weight in (((6, 1, 0), 1), ((1, 2, 5), 3)):
        inputs = dict(preference=np.float32(vector), class_weights=np.float32([1, weight, 1, 1]))
        check(out, checkpoint, Preference(vector, {"狼": weight}), **inputs)
    metadata = onnxruntime.InferenceSession(str(out)).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == classes
    assert b"classifier.py" not in out.read_bytes()
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["model.onnx", "model.pth"]


def test_a_stock_model_with_a_table_built_in(cli, tmp_path):
    steps = [dict(type="LoadImageFromFile"), dict(type="CenterCrop", crop_size=16)]
    checkpoint = write_model(tmp_path / "model.pth", pipeline=steps, **STOCK)
    table, out = tmp_path / "weights.csv", tmp_path / "new/stock.onnx"
    table.write_text("class,weight\nwolf,3\n")
    result = cli("export", checkpoint, "--out", out, "--preference", table)
    assert "favour wolf" in result.err and "already resized and cropped to 16x16" in result.out
    check(out, checkpoint, table, shapes=[(1, 16, 16), (5, 16, 16)])


def test_the_own_data_model_with_auto_built_in(cli, tmp_path, monkeypatch):
    small = partial(timm.create_model, depth=2, embed_dim=24, init_values=1.0)
    monkeypatch.setattr(timm, "create_model", small)
    checkpoint = write_model(
        tmp_path / "model.pth",
        size=28,
        pipeline=[dict(type="LoadImage", size=28, crop_ratio=0.875)],
        backbone=dict(type="DINOv2", img_size=28),
        head=dict(type="WhitenedExpertHead"),
        frozen=True,
    )
    Image.fromarray(noise(1)[0]).save(tmp_path / "seen.png")
    result = cli("export", checkpoint, "--preference", "auto", "--images", tmp_path)
    assert "estimated from 1 unlabelled" in result.err
    estimate = IPEInferencer(checkpoint).steer("auto", tmp_path).preference
    check(tmp_path / "model.onnx", checkpoint, estimate)


def test_operating_rules_and_the_review_flag_are_built_in(digits, tmp_path):
    rules = [
        dict(kind="recall", classes=["8", "9"], value=0.9),
        dict(kind="cost", classes=["3"], said=["5"], value=10),
        dict(kind="merge", classes=["1", "7"]),
        dict(kind="review", value=0.2),
    ]
    export_onnx(digits.checkpoint, tmp_path / "model.onnx", rules)
    images = (load_digits().images[::3, :, :, None].repeat(3, 3) * 15).astype(np.uint8)
    session = onnxruntime.InferenceSession(str(tmp_path / "model.onnx"))
    found = session.run(["names", "probability", "needs_review"], {"images": images})
    results = IPEInferencer(digits.checkpoint)(images, rules)
    keys = ("pred_class", "probability", "needs_review")
    names, chances, flags = ([result[key] for result in results] for key in keys)
    assert list(found[0]) == names and 0.05 < np.mean(flags) < 0.3
    assert (found[2] == flags).mean() > 0.995
    np.testing.assert_allclose(found[1], chances, atol=1e-3)


def test_clip_with_adapters(tmp_path):
    clip = write_tiny_clip(tmp_path / "clip")
    backbone = dict(type="CLIPViT", model=clip, peft=dict(type="LoRA", rank=2))
    checkpoint = write_model(tmp_path / "model.pth", size=32, backbone=backbone)
    metadata = export_onnx(checkpoint, tmp_path / "model.onnx", (1, 1, 4))
    assert json.loads(metadata["classes"]) == list(CLASSES) and "rare" in metadata["preference"]
    check(tmp_path / "model.onnx", checkpoint, (1, 1, 4))


def test_a_model_that_differs_is_not_written(refused, tmp_path, monkeypatch):
    def trace_another(graph, inputs):
        exported = trace(graph, inputs)
        graph.policy.scoring.calibration.bias[0] += 2
        return exported

    trace = export._trace
    monkeypatch.setattr(export, "_trace", trace_another)
    with writing(tmp_path / "model.onnx") as earlier:
        earlier.write_text("earlier work")
    assert "differ from PyTorch's" in refused(
        "export", write_model(tmp_path / "model.pth", **STOCK)
    )
    assert (tmp_path / "model.onnx").read_text() == "earlier work"


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--out", "model.pth"], "not an .onnx file"),
        (["--out", "model.pth/model.onnx"], "cannot write"),
        (["--preference", "auto"], "--images"),
        (["--preference", "1,2"], "three numbers"),
        (["--preference", "1,2,3", "--preference-inputs"], "one of the two"),
    ],
)
def test_mistakes(refused, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in refused("export", write_model(tmp_path / "model.pth"), *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["model.pth"]
