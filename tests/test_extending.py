"""The examples of the pages on extending, as they are printed."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from mmpretrain.registry import MODELS

DOCS = Path(__file__).parents[1] / "docs"
TEXT = "".join((DOCS / name).read_text("utf-8") for name in ("extending.md", "mmpretrain.md"))
BLOCKS = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)
MODULES = {found[1]: block for block in BLOCKS if (found := re.match(r"# (\w+\.py)", block))}
CONFIGS = [block for block in BLOCKS if block.startswith("_base_")]
QUICK = ["--cfg-options", "train_cfg.max_epochs=1", "calibration.anchors=False"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_photos):
    folder = tmp_path_factory.mktemp("extending")
    for name, text in MODULES.items():
        (folder / name).write_text(text, encoding="utf-8")
    for seed, split in enumerate(("train", "test")):
        make_photos(folder / "photos" / split, {"cat": 6, "dog": 5}, seed=seed)
    random, arrays = np.random.default_rng(0), {}
    for split in ("train", "val", "test"):
        arrays[f"{split}_images"] = random.integers(0, 256, (6, 8, 8, 3), dtype=np.uint8)
        arrays[f"{split}_labels"] = np.array([[1], [0], [0], [1], [0], [0]], dtype=np.uint8)
    np.savez(folder / "pets.npz", **arrays)
    return folder


@pytest.fixture
def train(cli, folder, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)

    def run(text):
        # The table of sentences that ends a digits run would only load the encoder.
        text += "" if "custom_hooks" in text else "custom_hooks = []\n"
        (tmp_path / "mine.py").write_text(text, encoding="utf-8")
        data = [] if "data_source" in text else ["--data", "photos"]
        return cli("train", tmp_path / "mine.py", *data, "--work-dir", tmp_path, *QUICK)

    return run


@pytest.mark.parametrize("number", range(9))
def test_an_example_trains(train, number, tmp_path, read_metrics):
    assert len(CONFIGS) == 9
    result = train(CONFIGS[number])
    assert result.code == 0 and "lt/balanced" in read_metrics(tmp_path), result.err


def test_a_command_imports_the_parts_of_a_checkpoint(train, cli, refused, tmp_path):
    train(next(text for text in CONFIGS if "MarginHead" in text))
    del MODELS.module_dict["MarginHead"], sys.modules["margin_head"]
    command = ["predict", tmp_path / "model.pth", "photos/test/dog"]
    assert "--import" in refused(*command)
    assert "no file gone.py" in refused(*command, "--import", "gone.py")
    assert cli(*command, "--import", "margin_head.py").out.count("test/dog/") == 5
