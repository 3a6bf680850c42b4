import json

import numpy as np
import pytest

from mmpretrain_ipe.experiments.benchmark.rules import time_rules
from mmpretrain_ipe.experiments.benchmark.steering import Size, time_steering
from tests.steering.problems import LONG_TAIL, draw


def test_both_ways_of_training_are_timed_in_one_run(cli, digits_config, tiny, tmp_path):
    out = tmp_path / "figures.json"
    result = cli("benchmark", digits_config, "--parts", "training", "--out", out, *tiny.flags)
    assert result.code == 0, result.err
    figures = json.loads(out.read_text())["training"]
    assert figures["speed-up"] == pytest.approx(
        figures["baseline's epoch (s)"] / figures["epoch (s)"]
    )
    assert figures["peak memory (GB)"] > 0.1


def test_steering_is_timed_at_any_size():
    figures = time_steering(Size(classes=20, width=8, held_out=200, test=300), sentences=False)
    assert len(figures) == 4 and all(value > 0 for value in figures.values())


def test_promises_costs_and_auto_are_measured_on_a_file_of_scores(cli, tmp_path):
    scores, labels = draw(3000, LONG_TAIL)
    np.savez(file := tmp_path / "scores.npz", scores=scores, labels=labels)
    assert (
        cli("benchmark", "--scores", file, "--draws", 3, "--out", tmp_path / "out.json").code == 0
    )
    figures = json.loads((tmp_path / "out.json").read_text())[str(file)]
    assert figures["recall: promises made"] == 12 and figures["recall: promises that hold (%)"] > 60
    assert figures["mean cost: steered"] < figures["mean cost: no preference"]
    assert figures["shifted mix: gain from auto"] > 1
    assert len(time_rules(2000, 30)) == 3
