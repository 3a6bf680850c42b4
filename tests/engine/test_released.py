"""`released/` holds a tiny digits model of each format, and the scores that its release gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from mmpretrain_ipe import IPEInferencer, Preference
from mmpretrain_ipe.engine.checkpoint import FORMAT_VERSION

RELEASED = Path(__file__).with_name("released")
# Between them, these use the weights, the temperature and the correction.
PREFERENCES = {
    "balanced": (1, 1, 1),
    "numbers": (1, 2, 5),
    "corrected": Preference((1, 2, 5), text="rare first"),
}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_model_gives_the_scores_that_it_gave_then(version):
    images = (load_digits().images[[3, 9], :, :, None].repeat(3, 3) * 15).astype(np.uint8)
    inferencer = IPEInferencer(RELEASED / f"format_{version}.pth", "cpu")
    wanted = json.loads((RELEASED / f"format_{version}.json").read_text())
    for name, preference in PREFERENCES.items():
        scores = [result["pred_scores"] for result in inferencer(images, preference)]
        np.testing.assert_allclose(scores, wanted[name], atol=3e-5, err_msg=name)
    # A target needs the held-out features. How far it raises its class is not part of the format.
    results = inferencer(images, Preference(recall_targets={"8": 0.8}))
    assert [r["pred_label"] for r in results] == np.argmax(wanted["recall target"], 1).tolist()


def test_format_2_keeps_its_default_preference_and_names():
    steerer = IPEInferencer(RELEASED / "format_2.pth", "cpu").steerer
    recall, review = steerer.steer().preference.rules
    assert (recall.classes, recall.value, review.value) == (("0", "8"), 0.8, 0.2)
    assert steerer.index.members("round") == ("0", "8")
