import json
import math

import pytest
import torch

from mmpretrain_ipe.cli import main
from mmpretrain_ipe.preference.language import is_canonical, read_sentence, scenario_readings
from mmpretrain_ipe.preference.language.direction.training import vector_loss
from mmpretrain_ipe.preference.language.encoder import load_encoder
from mmpretrain_ipe.preference.language.scoring import direction
from mmpretrain_ipe.preference.language.training import label_targets
from mmpretrain_ipe.preference.scenarios import SCENARIOS

# Jargon that means nothing outside this file, so that only training on it can explain a reading.
OWN = "label,text\n" + 'tail5,"purple mode, now"\nhead3,orange mode\nnone,zap [-buses]\n' * 32
OWN += "miss a x,[a buses] go teal «x 5%»\n" * 32


@pytest.fixture(scope="module")
def small_encoder(tmp_path_factory):
    """The default encoder's first layer, which trains in seconds."""
    encoder = load_encoder()
    model = encoder[0].auto_model
    model.encoder.layer, model.config.num_hidden_layers = model.encoder.layer[:1], 1
    folder = tmp_path_factory.mktemp("encoder")
    encoder.save(str(folder), create_model_card=False)
    return folder


def train(folder, encoder, *options):
    (folder / "own.csv").write_text(OWN, encoding="utf-8")
    out = folder / "reader.safetensors"
    arguments = [folder / "own.csv", "--no-corpus", "--encoder", encoder, "--out", out, *options]
    main(["train-reader", *map(str, arguments)])
    return out


def test_own_sentences_teach_the_reader_and_it_can_be_scored(tmp_path, small_encoder, capsys):
    reader = train(tmp_path, small_encoder, "--epochs", 14)
    assert direction(read_sentence("purple mode, now", reader=reader)) == "tail"
    assert read_sentence("zap buses", ["bus"], reader).class_weights["bus"] < 1
    assert read_sentence("buses go teal 2%", ["bus"], reader).recall_targets == {"bus": 0.98}
    assert is_canonical(reader)
    assert list(scenario_readings(reader)) == [scenario.name for scenario in SCENARIOS]

    cases = [{"text": "orange mode", "want": "head"}, {"text": "purple mode, now", "want": "head"}]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    capsys.readouterr()
    main(["train-reader", "--score", f"{tmp_path}/cases.jsonl", f"--reader={reader}", "--mistakes"])
    printed = capsys.readouterr().out
    assert printed.startswith("purple mode, now\n    want head; favour the rare classes")
    assert "50.0%  (1 of 2)" in printed


def test_the_frozen_reader_learns_a_models_anchors(tmp_path, small_encoder):
    anchors = {scenario.name: [list(scenario.vector)] for scenario in SCENARIOS}
    anchors["backward50"] = [[0.0, 0.4, 0.6], [0.0, 0.2, 0.2]]
    torch.save({"anchors": anchors}, tmp_path / "model.pth")
    options = ("--frozen", "--loss", "mse", "--anchors", tmp_path / "model.pth", "--epochs", 100)
    reader = train(tmp_path, small_encoder, *options)
    vector = read_sentence("purple mode, now", reader=reader).vector
    assert vector == pytest.approx((0, 0.45, 0.55), abs=0.08)
    assert not is_canonical(reader)


def test_levels_are_the_canonical_vectors():
    targets = label_targets()
    assert targets["tail4"] == pytest.approx((1 / 31, 5 / 31, 25 / 31))
    assert targets["head1"] == pytest.approx([x / (3 + 2**0.5) for x in (2, 2**0.5, 1)])
    assert targets["medium3"] == pytest.approx((1 / 12, 10 / 12, 1 / 12))


def test_vector_losses():
    guess, target = torch.tensor([[0.25, 0.25, 0.5]]).log(), torch.tensor([[0.5, 0.5, 0.0]])
    assert vector_loss(guess, target, "kl") == pytest.approx(math.log(2))
    assert vector_loss(guess, target, "mse") == pytest.approx(1 / 16 + 1 / 16 + 1 / 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv", "cannot read missing.csv"),
        ("--epochs 0", "Give 1 or more"),
        ("--no-corpus", "nothing to train on"),
        ("--out model.pth", "ends in .safetensors"),
        ("--out text/reader.safetensors", "cannot write"),
        ("--anchors missing.pth", "cannot read missing.pth"),
        ("--anchors text", "has no anchors"),
        ("--score text", "text, line 1: expected"),
        ("--score dev --frozen", "does not train"),
        ("--reader mine.safetensors", "belong to scoring"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("neither a model nor JSON")
    with pytest.raises(SystemExit, match="1"):
        main(["train-reader", *arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
