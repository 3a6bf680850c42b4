import numpy as np
import pytest
import torch

from mmpretrain_ipe.apis.prediction.resampling import resampler_for
from mmpretrain_ipe.datasets.dataset import build_pipeline
from tests.apis.checkpoints import noise

CROP = dict(type="CenterCrop", crop_size=16)
PIPELINES = [
    [dict(type="LoadImage", size=16)],
    [dict(type="LoadImage", size=16, crop_ratio=0.875)],
    [dict(type="LoadImage", size=16, whole=True)],
    [dict(type="ResizeEdge", scale=19), CROP],
    [dict(type="ResizeEdge", scale=19, backend="pillow", interpolation="bicubic"), CROP],
    [dict(type="Resize", scale=(24, 16))],
    [dict(type="Resize", scale=16, backend="pillow")],
]


@pytest.mark.parametrize("steps", PIPELINES)
@pytest.mark.parametrize("size", [(16, 16), (37, 91), (240, 131), (40, 23), (9, 13), (1, 1)])
def test_matches_the_pipeline_to_a_grey_level(steps, size):
    pipeline, images = build_pipeline(steps), noise(1, *size)
    expected = pipeline({"img": images[0]})["img"]
    found = resampler_for(pipeline, expected.shape[:2])(torch.from_numpy(images))
    gap = np.abs(found[0].permute(1, 2, 0).numpy() - expected)
    assert gap.max() <= 1 and gap.mean() < 0.35


@pytest.mark.parametrize(
    "steps",
    [
        [CROP],
        [dict(type="ResizeEdge", scale=19, interpolation="lanczos"), CROP],
        [dict(type="Resize", scale=16, keep_ratio=True)],
    ],
)
def test_other_pipelines_are_not_imitated(steps):
    assert resampler_for(build_pipeline(steps), (16, 16)) is None
