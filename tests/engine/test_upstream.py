"""MMPretrain's own tools, on a run's saved config and model.pth."""

import json
import runpy
import sys
from pathlib import Path

import mmengine
import mmpretrain
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmpretrain import ImageClassificationInferencer, get_model, list_models

from mmpretrain_ipe import IPEInferencer, UserError, read_preference
from mmpretrain_ipe.datasets.sources import DigitsSource
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.engine.checkpoint import read_checkpoint, write_checkpoint
from mmpretrain_ipe.engine.upstream import saved_config
from mmpretrain_ipe.fileio.decoding import DEFAULT
from mmpretrain_ipe.preference.rules_file import to_plain

TOOLS = Path(mmpretrain.__file__).parent / ".mim" / "tools"


@pytest.fixture(scope="module")
def config(digits):
    return str(digits.work_dir / "resnet20_digitslt.py")


@pytest.fixture(scope="module")
def test_set():
    return DigitsSource().load().test


@pytest.fixture(scope="module")
def steered(digits, tmp_path_factory):
    """The digits model with a saved default that changes many labels."""
    path, checkpoint = (
        tmp_path_factory.mktemp("steered") / "model.pth",
        read_checkpoint(digits.checkpoint),
    )
    rules = [{"kind": "recall", "classes": ["8", "9"], "value": 0.99}]
    checkpoint["preference"] = to_plain(read_preference(rules, checkpoint["classes"]))
    write_checkpoint(checkpoint, path)
    return str(path)


@pytest.fixture
def tool(monkeypatch, tmp_path):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(TOOLS / name), run_name="__main__")

    return run


def labels(results):
    return [result["pred_class"] for result in results]


@pytest.mark.parametrize("by_name", [False, True])
def test_their_inferencer_gives_our_labels(digits, config, steered, test_set, by_name):
    images, model = list(test_set.images[::3]), "ipe_resnet20_digitslt" if by_name else config
    found = []
    for checkpoint in (str(digits.checkpoint), steered):
        ours = IPEInferencer(checkpoint, verbose=False)(images)
        theirs = ImageClassificationInferencer(model, checkpoint)(images, batch_size=64)
        assert labels(theirs) == labels(ours)
        np.testing.assert_allclose(theirs[0]["pred_scores"], ours[0]["pred_scores"], atol=1e-4)
        found.append(labels(theirs))
    assert found[0] != found[1]


def test_their_confusion_matrix_counts_our_labels(tool, config, steered, test_set, tmp_path):
    tool("analysis_tools/confusion_matrix.py", config, steered, "--out", tmp_path / "matrix.pkl")
    expected = np.zeros((10, 10), int)
    predicted = [r["pred_label"] for r in IPEInferencer(steered, verbose=False)(test_set.images)]
    np.add.at(expected, (test_set.labels, predicted), 1)
    assert mmengine.load(tmp_path / "matrix.pkl").tolist() == expected.tolist()


def test_a_confusion_matrix_reaches_the_json_files(cli, config, digits, tmp_path, read_metrics):
    flags = ["--out", tmp_path / "out.json", "--out-item", "metrics", "--work-dir", tmp_path]
    flags += ["--cfg-options", "test_evaluator.type=ConfusionMatrix"]
    assert cli("test", config, digits.checkpoint, *flags).code == 0
    matrix = json.loads((tmp_path / "out.json").read_text())["confusion_matrix/result"]
    assert np.trace(matrix) / 5 == pytest.approx(digits.metrics["lt/top1"])
    assert read_metrics(tmp_path)["confusion_matrix/result"] == matrix


def test_their_flops_counter_runs(tool, config, capsys):
    tool("analysis_tools/get_flops.py", config, "--shape", 8)
    assert "Params: 0.9" in capsys.readouterr().out


def test_their_tsne_gets_a_feature_for_each_image(tool, config, digits, tmp_path, monkeypatch):
    class Projection:
        """The tool passes n_iter, which scikit-learn's TSNE has renamed."""

        def __init__(self, **_):
            self.fit_transform = lambda features: features[:, :2]

    monkeypatch.setattr("sklearn.manifold.TSNE", Projection)
    flags = ["--checkpoint", digits.checkpoint, "--work-dir", tmp_path, "--max-num-samples", 3]
    tool("visualization/vis_tsne.py", config, *flags)
    (features,) = tmp_path.glob("tsne_*/*.npy")
    assert np.load(features).shape == (30, 64)


def test_gradients_for_a_heat_map_reach_a_frozen_backbone(config, steered, test_set):
    model = get_model(config, steered, frozen=True)
    pixels = torch.from_numpy(test_set.images[-1:]).permute(0, 3, 1, 2)
    maps = []
    model.backbone.trunk.register_forward_hook(lambda _module, _args, out: maps.append(out))
    logits = model(model.data_preprocessor({"inputs": pixels})["inputs"])
    assert torch.autograd.grad(logits.max(), maps)[0].any()


def test_a_model_by_name_waits_for_its_classes():
    assert {"baselines_ride", "ipe_resnet32_cifar100lt_quick"} <= set(list_models())
    model, images = get_model("baselines_ride"), torch.zeros(1, 3, 32, 32)
    assert model.extract_feat(images)[0].shape == (1, 3, 64)
    with pytest.raises(UserError, match="no classes yet"):
        model(images)


def test_weights_without_their_calibration_are_announced(config, digits):
    with pytest.warns(UserWarning, match="without calibration.*other classes"):
        get_model(config, str(digits.checkpoint), classes=list("abcdefghij"))


def test_class_names_stay_text_in_the_saved_config(config, digits, tmp_path):
    model = load_model(digits.checkpoint).network
    model.classes = ("{{ fileDirname }}", 'волк\'s "den"\\', *model.classes[2:])
    text = saved_config(Config.fromfile(config), model, DEFAULT)
    (tmp_path / "saved.py").write_text(text, encoding="utf-8")
    assert Config.fromfile(tmp_path / "saved.py").model.classes == model.classes


def test_the_saved_config_resumes_its_run(cli, config, digits, tmp_path, read_metrics):
    last = digits.work_dir / "epoch_20.pth"
    assert cli("train", config, "--resume", last, "--work-dir", tmp_path).code == 0
    assert read_metrics(tmp_path) == pytest.approx(digits.metrics)
