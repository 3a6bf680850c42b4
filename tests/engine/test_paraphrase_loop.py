import json

import pytest


def test_each_scenario_is_also_steered_by_five_paraphrases(cli, digits, digits_config, tmp_path):
    loop = ("--cfg-options", "test_cfg.type=ParaphraseTestLoop")
    assert cli("test", digits_config, digits.checkpoint, "--work-dir", tmp_path, *loop).code == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    means = [metrics[f"paraphrase{n}/mean"] for n in range(1, 6)]
    assert metrics["paraphrased/mean"] == pytest.approx(sum(means) / 5)
    assert metrics["paraphrase1/uniform"] == pytest.approx(metrics["vector/uniform"])
    assert any(metrics[f"paraphrase{n}/backward50"] != metrics["lt/backward50"] for n in (1, 2, 3))
