import pytest

from mmpretrain_ipe.experiments.benchmark import streaming


def test_both_input_paths_are_timed_on_the_same_files(monkeypatch):
    monkeypatch.setattr(streaming, "PHOTOS", {"small": (96, 64)})
    figures = streaming.time_streaming(images=64, passes=1)
    assert figures["small, speed-up"] == pytest.approx(
        figures["small (images/s)"] / figures["small, baseline (images/s)"]
    )
