"""Two ways to batches: cached on the device when a set fits, streamed by workers when not."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from mmpretrain.registry import DATA_SAMPLERS
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mmpretrain_ipe.datasets.batch import Batch, collate
from mmpretrain_ipe.datasets.dataset import has_fixed_pipeline
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.utils.cores import usable_cores
from mmpretrain_ipe.utils.spawning import sparing_main_script

CACHE_BYTES = 2 * 2**30
_FILL_BATCH = 64
_WORKERS_PAY_FROM = 3.0  # seconds


class _Reporting(Dataset[Any]):
    """Hands a user's error over as a value: raised in a worker, it would gain a traceback."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, indices: Any) -> Batch | str:
        try:
            return collate([self.dataset[index] for index in indices])
        except UserError as error:
            return str(error)


class StreamingLoader:
    """Runs the pipeline on every pass, in worker processes.

    Workers start anew each pass and take their seeds from torch's generator, so that a resumed
    epoch draws the same augmentations as an unbroken one.
    """

    def __init__(
        self, dataset: Any, sampler: Any, batch_size: int, drop_last: bool, workers: int, pin: bool
    ) -> None:
        self.dataset, self.sampler = dataset, sampler
        self.batch_size = max(1, min(batch_size, len(sampler)))
        self.drop_last = drop_last
        self.workers = min(workers, usable_cores())
        self.pin = pin and torch.cuda.is_available()
        self.deterministic = has_fixed_pipeline(dataset)

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Batch]:
        return self.read([part.tolist() for part in self.order("cpu")])

    def order(self, device: torch.device | str) -> tuple[Tensor, ...]:
        """The indices of each batch of the next pass."""
        indices = torch.tensor(list(self.sampler), dtype=torch.long, device=device)
        return indices.split(self.batch_size)[: len(self)]

    def read(self, batches: list[list[int]]) -> Iterator[Batch]:
        """Run the pipeline for lists of indices."""
        if self.deterministic and self.workers:
            # Starting and stopping workers takes a second or two, more than small images need.
            pace, done = math.inf, 0
            while done < len(batches) and (done < 2 or pace * len(batches) < _WORKERS_PAY_FROM):
                start = time.perf_counter()
                batch = collate([self.dataset[index] for index in batches[done]])
                pace, done = min(pace, time.perf_counter() - start), done + 1
                yield batch
            batches = batches[done:]
        loader = DataLoader(
            _Reporting(self.dataset),
            sampler=batches,
            batch_size=None,
            num_workers=min(self.workers, len(batches)),
            pin_memory=self.pin,
            # Filling a cache must not disturb the draws of the epoch in which it happens.
            generator=torch.Generator() if self.deterministic else None,
        )
        with sparing_main_script(loader.dataset) if loader.num_workers else nullcontext():
            loaded = iter(loader)
        for batch in loaded:
            if isinstance(batch, str):
                raise UserError(batch)
            yield batch


#: Reads a stream's batches for lists of indices, with features in place of the images.
Encode = Callable[[StreamingLoader, list[list[int]]], Iterator[Batch]]


class CachedLoader:
    """Runs a deterministic pipeline once, and from then on indexes tensors on the device.

    Args:
        stream: The loader whose batches to keep.
        device: Where to keep them.
        encode: Gives a frozen backbone's features, which are then kept in place of the images.
    """

    def __init__(
        self,
        stream: StreamingLoader,
        device: torch.device,
        encode: Encode | None = None,
    ) -> None:
        self.stream, self.device, self.encode = stream, device, encode
        self.dataset, self.sampler = stream.dataset, stream.sampler
        self.batch_size = stream.batch_size
        self._cache: Batch = {}

    def __len__(self) -> int:
        return len(self.stream)

    def __iter__(self) -> Iterator[Batch]:
        self.fill()
        for indices in self.stream.order(self.device):
            yield {key: values[indices] for key, values in self._cache.items()}

    def fill(self) -> Batch:
        """Read every image, unless that has been done, and give the whole set as one batch."""
        if self._cache:
            return self._cache
        size, cache = len(self.dataset), {}
        parts = [part.tolist() for part in torch.arange(size).split(_FILL_BATCH)]
        batches = self.encode(self.stream, parts) if self.encode else self.stream.read(parts)
        with tqdm(total=size, desc="Reading images", unit="image", delay=3) as progress:
            for part, batch in zip(parts, batches, strict=True):
                for key, values in batch.items():
                    if key not in cache:
                        cache[key] = values.new_empty(size, *values.shape[1:], device=self.device)
                    cache[key][part[0] : part[-1] + 1] = values
                progress.update(len(part))
        self._cache = cache
        return cache


Loader = StreamingLoader | CachedLoader


def stream_of(loader: Loader) -> StreamingLoader:
    """The loader itself, or the one whose batches it keeps."""
    return loader.stream if isinstance(loader, CachedLoader) else loader


def build_loader(
    dataset: Any,
    config: Mapping[str, Any],
    seed: int | None,
    device: torch.device,
    training: bool,
    encode: Encode | None = None,
) -> Loader:
    """Choose and build the loader for one of a config's ``*_dataloader`` entries.

    Training drops the last, smaller batch, so that every step has the same shapes.
    """
    known = {"dataset", "sampler", "batch_size", "num_workers", "pin_memory", "cache", "drop_last"}
    # MMPretrain's scripts add the last two to every loader; they have no bearing on ours.
    if unknown := config.keys() - known - {"persistent_workers", "collate_fn"}:
        raise UserError(
            f"a dataloader has no option {min(unknown)}. Use {', '.join(sorted(known))}."
        )
    if (batch_size := config.get("batch_size", 128)) < 1:
        raise UserError(f"a dataloader's batch_size is {batch_size}. Give 1 or more.")
    sampler = DATA_SAMPLERS.build(
        config.get("sampler") or dict(type="DefaultSampler", shuffle=training),
        default_args=dict(dataset=dataset, seed=seed),
    )
    stream = StreamingLoader(
        dataset,
        sampler,
        batch_size,
        drop_last=training and config.get("drop_last", True),
        workers=config.get("num_workers", 0),
        pin=config.get("pin_memory", True),
    )
    if not (config.get("cache", True) and len(dataset) and stream.deterministic):
        return stream
    if encode is None and len(dataset) * collate([dataset[0]])["inputs"].nbytes > CACHE_BYTES:
        return stream
    return CachedLoader(stream, device, encode)
