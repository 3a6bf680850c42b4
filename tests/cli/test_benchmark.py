import json

import pytest

from mmpretrain_ipe.experiments.benchmark.steering import Size, time_steering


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
