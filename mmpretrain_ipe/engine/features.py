"""One pass of the backbone over a loader, which every preference then shares."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.dist import all_gather_object
from torch import Tensor
from tqdm import tqdm

from mmpretrain_ipe.datasets.batch import Batch, collate
from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.loaders import Loader, StreamingLoader, stream_of
from mmpretrain_ipe.engine.encoding.cache import FeatureCache
from mmpretrain_ipe.engine.encoding.encoder import Encoder
from mmpretrain_ipe.engine.encoding.identity import model_identity
from mmpretrain_ipe.models.classifier import IPEClassifier

_NO_PIXELS = np.zeros((1, 1, 3), np.uint8)


@dataclass(frozen=True)
class FeatureStore:
    """Gives a dataset the cache that prediction uses.

    Attributes:
        config: The config's ``model``.
        folder: Where the cache lies. With None it lasts for one pass.
    """

    config: Mapping[str, Any]
    folder: Path | None

    def features(
        self, model: IPEClassifier, dataset: LongTailDataset, indices: Sequence[int], flip: bool
    ) -> Iterator[Tensor]:
        """Yield each image's feature on the CPU. The model must be in evaluation mode."""
        pipeline = Compose(dataset.image_steps)
        identity = model_identity(model, pipeline, self.config)
        encoder = Encoder(model, pipeline, FeatureCache(self.folder), identity, flip)
        samples = map(dataset.get_data_info, indices)
        sources = (sample.get("img_path") or sample["img"] for sample in samples)
        remaining = iter(indices)
        for part in encoder(sources, None, lambda _: None):
            features = iter(part.features)
            for error, index in zip(part.errors, remaining, strict=False):
                if error is None:
                    yield next(features)
                else:
                    # The dataset names an unreadable file, and accepts a single blank one.
                    yield model.encode(collate([dataset[index]])["inputs"], flip)[0].cpu()


def feature_batches(
    model: IPEClassifier,
    stream: StreamingLoader,
    batches: list[list[int]],
    flip: bool = False,
    store: FeatureStore | None = None,
) -> Iterator[Batch]:
    """The batches of some lists of indices, with features in place of the images."""
    dataset = stream.dataset
    if store is None or not (stream.deterministic and isinstance(dataset, LongTailDataset)):
        yield from _encoded(model, stream.read(batches), flip)
        return
    with _one_pass(model):
        features = store.features(model, dataset, [i for batch in batches for i in batch], flip)
        for indices in batches:
            labels = collate([dataset.labels_of(index) | {"img": _NO_PIXELS} for index in indices])
            yield labels | {"inputs": torch.stack(list(islice(features, len(indices))))}
        next(features, None)  # The encoder stores its last features when it ends.


def _encoded(model: IPEClassifier, batches: Iterable[Batch], flip: bool) -> Iterator[Batch]:
    with _one_pass(model):
        for batch in batches:
            yield batch | {"inputs": model.encode(batch["inputs"], flip)}


@contextmanager
def _one_pass(model: IPEClassifier) -> Iterator[None]:
    was_training = model.training
    # Trying out cuDNN's algorithms pays over many epochs, not over one pass.
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)
        torch.backends.cudnn.benchmark = benchmark


def extract(
    model: IPEClassifier, loader: Loader, flip: bool = False, store: FeatureStore | None = None
) -> list[Batch]:
    """This process's batches on the CPU, with features in place of the images."""
    stream = stream_of(loader)
    if store is None and loader is not stream:
        batches = _encoded(model, loader, flip)
    else:
        order = [indices.tolist() for indices in stream.order("cpu")]
        batches = feature_batches(model, stream, order, flip, store)
    return [
        {key: batch[key].cpu() for key in ("inputs", "labels", "index")}
        for batch in tqdm(batches, "Reading images", len(loader), unit="batch", delay=3)
    ]


def gather(batches: list[Batch]) -> Batch:
    """Join the batches of all processes in the dataset's order, without the sampler's padding."""
    everyone = [batch for part in all_gather_object(batches) for batch in part]
    index, order = torch.cat([batch["index"] for batch in everyone]).sort(stable=True)
    keep = order[index.diff(prepend=index[:1] - 1) > 0]
    return {key: torch.cat([batch[key] for batch in everyone])[keep] for key in everyone[0]}
