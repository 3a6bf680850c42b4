from itertools import count

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def photos(tmp_path):
    """Write distinct small images: ``photos({"train/leek": 3})`` gives the root folder."""
    numbers = count()

    def write(counts):
        root = tmp_path / "my photos"
        for folder, size in counts.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            for _ in range(size):
                number = next(numbers)
                colour = (number % 256, number // 256, 0)
                Image.new("RGB", (4, 4), colour).save(root / folder / f"{number:03d}.png")
        return root

    return write


@pytest.fixture
def load():
    """Load a source, and check what holds for all of them."""

    def checked(source):
        splits = source.load()
        parts = (splits.train, splits.val, splits.test)
        keys = [
            image if isinstance(image, str) else image.tobytes()
            for part in parts
            for image in part.images
        ]
        assert len(set(keys)) == len(keys) == sum(map(len, parts))
        assert all(np.all(np.diff(part.labels) >= 0) for part in parts)
        assert set(splits.train.labels) == set(range(len(splits.classes)))
        again, _ = source.load_test(splits.classes, splits.seen)
        assert np.array_equal(again.images, splits.test.images)
        assert np.array_equal(again.labels, splits.test.labels)
        return splits

    return checked


@pytest.fixture
def shared_data(pytestconfig):
    folder = pytestconfig.rootpath.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is absent")
    return folder
