import numpy as np
import pytest
import torch

from mmpretrain_ipe.apis.prediction import spool
from mmpretrain_ipe.engine.encoding.cache import FeatureCache
from mmpretrain_ipe.engine.encoding.encoder import Encoded


def test_the_oldest_entries_make_room(tmp_path):
    cache, keys = FeatureCache(tmp_path, max_bytes=400_000), [b"%d" % n for n in range(2000)]
    for start in range(0, 2000, 50):
        cache.put({key: key.ljust(1000) for key in keys[start : start + 50]})
    assert (tmp_path / "features.sqlite").stat().st_size < 550_000
    assert cache.get(keys[:1000]) == {}
    assert FeatureCache(tmp_path).get(keys[-200:]) == {key: key.ljust(1000) for key in keys[-200:]}


def test_a_damaged_cache_is_replaced(tmp_path):
    (tmp_path / "features.sqlite").write_bytes(b"garbage" * 999)
    with pytest.warns(UserWarning, match="without the cache"):
        assert FeatureCache(tmp_path).get([b"key"]) == {}
    FeatureCache(tmp_path).put({b"key": b"value"})
    assert FeatureCache(tmp_path).get([b"key"]) == {b"key": b"value"}


def test_a_cache_that_cannot_be_written_only_warns(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="without the cache"):
        cache = FeatureCache(tmp_path / "file" / "cache")
    cache.put({b"key": b"value"})
    assert cache.get([b"key"]) == {}


def test_a_spool_samples_evenly_across_its_parts(monkeypatch):
    monkeypatch.setattr(spool, "_SAMPLE_IMAGES", 10)
    parts = torch.arange(30.0)[:, None].split(7)
    held = spool.Spool(Encoded([None] * len(part), [None] * len(part), part) for part in parts)
    np.testing.assert_array_equal(held.sample()[:, 0], range(0, 30, 3))
    assert torch.equal(torch.cat([part.features for part in held]), torch.cat(parts))
