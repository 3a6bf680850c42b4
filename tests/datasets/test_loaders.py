import numpy as np
import pytest
import torch

from mmpretrain_ipe import UserError
from mmpretrain_ipe.datasets import loaders
from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.sources import Split

PIXELS = np.random.default_rng(0).integers(0, 255, (50, 8, 8, 3), dtype=np.uint8)
LOAD = dict(type="LoadImage", size=8)


def loader(pipeline=(LOAD,), images=PIXELS, training=True, **options):
    dataset = LongTailDataset(Split(images, np.arange(50) // 10), list("abcde"), pipeline)
    config = dict(batch_size=4, **options)
    return loaders.build_loader(dataset, config, 0, torch.device("cpu"), training)


def test_cached_and_streamed_batches_are_the_same(monkeypatch):
    monkeypatch.setattr(loaders, "_WORKERS_PAY_FROM", 0)
    cached, streamed = loader(), loader(cache=False, num_workers=1)
    assert isinstance(cached, loaders.CachedLoader) and isinstance(
        streamed, loaders.StreamingLoader
    )
    torch.testing.assert_close(list(cached), list(streamed))
    batch = next(iter(cached))
    assert np.array_equal(batch["inputs"].permute(0, 2, 3, 1).flip(3), PIXELS[batch["index"]])


def test_only_training_drops_the_last_batch():
    assert len(loader()) == len(list(loader())) == 12
    assert torch.cat([batch["index"] for batch in loader(training=False)]).tolist() == [*range(50)]


def test_a_random_pipeline_or_a_large_set_is_streamed(monkeypatch):
    assert isinstance(loader([LOAD, dict(type="RandomFlip", prob=0.5)]), loaders.StreamingLoader)
    monkeypatch.setattr(loaders, "CACHE_BYTES", 1000)
    assert isinstance(loader(), loaders.StreamingLoader)


def test_a_workers_error_arrives_as_one_line(tmp_path):
    with pytest.raises(UserError, match=r"gone\.png") as raised:
        pipeline = [dict(type="LoadRandomCrop", size=8)]
        list(loader(pipeline, [str(tmp_path / "gone.png")] * 50, num_workers=1))
    assert "\n" not in str(raised.value)
