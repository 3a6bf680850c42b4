"""Images a second from JPEG files to normalised training batches, ours and stock MMPretrain's.

Both crop at random to 224 pixels and flip, with the same workers and batch size. No network runs.
Where a GPU does the normalising, the workers alone set the pace, so they are also timed without it.
"""

import statistics
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from mmengine.utils.dl_utils import set_multi_processing
from mmpretrain.registry import MODELS

from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.loaders import build_loader
from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.experiments.benchmark.training import now
from mmpretrain_ipe.utils.cores import usable_cores
from mmpretrain_ipe.utils.hardware import default_device

#: Width and height of a typical image.
PHOTOS = {"Places": (256, 256), "ImageNet": (500, 375), "iNaturalist": (800, 600)}
_FILES = 32
_BATCH = 64
_SIZE = 224
_WORKERS = min(8, usable_cores())


def write_photos(folder: Path, width: int, height: int) -> list[str]:
    """Write JPEGs of noise at every scale, which compresses about as photos do."""
    random, paths = np.random.default_rng(0), []
    for number in range(_FILES):
        layers = (random.normal(0, 14, (height // s, width // s, 3)) for s in (2, 4, 8, 16, 32, 64))
        pixels = 128 + sum(cv2.resize(layer, (width, height)) for layer in layers)
        paths.append(str(folder / f"{number}.jpg"))
        cv2.imwrite(paths[-1], np.clip(pixels, 0, 255).astype(np.uint8))
    return paths


def time_streaming(images: int = 16 * _BATCH * _WORKERS, passes: int = 3) -> dict[str, float]:
    """Give the median of ``passes`` passes over ``images`` images of each size."""
    figures = {}
    set_multi_processing()  # As both runners do: forked workers, and no threads in OpenCV.
    for name, size in PHOTOS.items():
        with TemporaryDirectory() as folder, DefaultScope.overwrite_default_scope("mmpretrain"):
            files = write_photos(Path(folder), *size)
            paths = [files[index % len(files)] for index in range(images)]
            ways = _ours(paths), _stock(paths, Path(folder))
            timed = [*ways, *((loader, _untouched) for loader, _ in ways)]
            rates = [[_rate(*way) for way in timed] for _ in range(passes)]
        ours, stock, our_workers, stock_workers = map(statistics.median, zip(*rates, strict=True))
        figures[f"{name} (images/s)"] = ours
        figures[f"{name}, baseline (images/s)"] = stock
        figures[f"{name}, speed-up"] = ours / stock
        figures[f"{name}, speed-up of the workers alone"] = our_workers / stock_workers
    return figures


def _untouched(batch: dict[str, Any], training: bool) -> dict[str, Any]:
    return batch


def _rate(loader: Any, preprocess: Callable[..., dict[str, Any]]) -> float:
    start = now()
    count = sum(len(preprocess(batch, training=True)["inputs"]) for batch in loader)
    return count / (now() - start)


def _ours(paths: list[str]) -> tuple[Any, Any]:
    split = Split(paths, np.zeros(len(paths), np.int64))
    dataset = LongTailDataset(split, ["photo"], [dict(type="LoadRandomCrop", size=_SIZE)])
    options = dict(batch_size=_BATCH, num_workers=_WORKERS)
    preprocessor = dict(type="BatchPreprocessor", num_classes=1, augments=[dict(type="BatchFlip")])
    device = default_device()
    return build_loader(dataset, options, 0, device, True), MODELS.build(preprocessor).to(device)


def _stock(paths: list[str], folder: Path) -> tuple[Any, Any]:
    """The pipeline and loader of MMPretrain's own ImageNet configs."""
    listing = folder / "train.txt"
    listing.write_text("".join(f"{Path(path).name} 0\n" for path in paths))
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="RandomResizedCrop", scale=_SIZE),
        dict(type="RandomFlip", prob=0.5, direction="horizontal"),
        dict(type="PackInputs"),
    ]
    dataset = dict(
        type="CustomDataset", data_root=str(folder), ann_file=listing.name, pipeline=pipeline
    )
    loader = dict(
        dataset=dataset,
        batch_size=_BATCH,
        num_workers=_WORKERS,
        persistent_workers=True,
        pin_memory=default_device().type == "cuda",
        sampler=dict(type="DefaultSampler", shuffle=True),
        collate_fn=dict(type="default_collate"),
    )
    preprocessor = dict(type="ClsDataPreprocessor", mean=[120.0] * 3, std=[58.0] * 3, to_rgb=True)
    return Runner.build_dataloader(loader, seed=0), MODELS.build(preprocessor).to(default_device())
