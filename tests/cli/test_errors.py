"""What a command says when something other than its input is at fault."""

import csv
import errno
import os
import subprocess
import sys

import pytest
from mmpretrain.registry import MODELS
from torch import nn

from tests.apis.checkpoints import write_model


@pytest.fixture
def predict(root, tmp_path, make_photos):
    """The words of a predict command whose rows fit no code page."""
    write_model(tmp_path / "model.pth", classes=["狼", "犬", "гриб", "猫"])
    photos = make_photos(tmp_path / "photos", {"写真": 2})
    return [sys.executable, root / "tools/predict.py", tmp_path / "model.pth", photos, "--no-cache"]


@pytest.mark.parametrize("mistake", [lambda: {}["width"], lambda: len(3), lambda: nn.ReLU(on=1)])
def test_an_error_inside_a_component_is_not_blamed_on_the_config(
    cli, refused, digits_config, tmp_path, monkeypatch, mistake
):
    monkeypatch.setitem(MODELS.module_dict, "Faulty", lambda **_: mistake())
    command = "train", digits_config, "--work-dir", tmp_path, "--cfg-options"
    line = refused(*command, "model.backbone.type=Faulty")
    assert "config" not in line and "test_errors.py, line" in line and "--debug" in line
    result = cli(*command, "model.backbone.type=Faulty", "--debug")
    assert result.code == 1 and "Traceback" in result.err and "mistake()" in result.err


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES])
def test_a_read_only_disk_is_named(refused, digits_config, tmp_path, monkeypatch, code):
    make = os.mkdir

    def mkdir(path, *options):
        if "locked" in os.path.basename(path):  # noqa: PTH119
            raise OSError(code, os.strerror(code), str(path))
        make(path, *options)

    monkeypatch.setattr(os, "mkdir", mkdir)
    write_model(tmp_path / "model.pth")
    (tmp_path / "a.png").touch()
    out = tmp_path / "locked/labels.csv"
    for command in (
        ("train", digits_config, "--work-dir", out.parent),
        ("predict", tmp_path / "model.pth", tmp_path / "a.png", "--no-cache", "--out", out),
    ):
        line = refused(*command)
        assert "cannot write" in line and "It is read-only" in line and "Errno" not in line


def test_a_closed_pipe_ends_predict_quietly(predict):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(predict, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert result.returncode == 141 and "rror" not in result.stderr, result.stderr


def test_redirected_rows_are_utf8_under_a_code_page(predict):
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(predict, capture_output=True, env=env, check=True)
    rows = list(csv.DictReader(result.stdout.decode().splitlines()))
    assert len(rows) == 2 and "写真" in rows[0]["path"] and rows[0]["label"] in "狼犬гриб猫"
