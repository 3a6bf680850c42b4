"""From a stream of images to a stream of features, running the backbone only on new images."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from torch import Tensor

from mmpretrain_ipe import __version__
from mmpretrain_ipe.apis.prediction.cache import FeatureCache
from mmpretrain_ipe.apis.prediction.inputs import Name, Source, identify
from mmpretrain_ipe.apis.prediction.reading import PixelReader, Pixels, one_ahead
from mmpretrain_ipe.fileio.images import UnreadableImage
from mmpretrain_ipe.models.classifier import IPEClassifier

# The cache is asked about this many images at a time, or about arrays of this many bytes.
_WINDOW, _WINDOW_BYTES = 1024, 2**26
# Pixels in a default batch. A core is fastest while the activations fit into its own cache.
_THREAD_PIXELS, _GPU_PIXELS = 2**15, 2**22
_LEAST_BATCH = 16


@dataclass(frozen=True)
class Encoded:
    """Consecutive images.

    Attributes:
        paths: For each image its file, or None if it was given in memory.
        errors: For each image None, or why it could not be read.
        features: Of the images without an error, shape ``(N, ...)``.
    """

    paths: list[str | None]
    errors: list[str | None]
    features: Tensor


class Encoder:
    """A model's pipeline and backbone behind a cache.

    Args:
        identity: Sets this model's entries apart from others in a shared cache.
    """

    def __init__(
        self, model: IPEClassifier, pipeline: Compose, cache: FeatureCache, identity: bytes = b""
    ) -> None:
        self.model, self.cache, self.identity = model, cache, identity
        self.read = PixelReader(pipeline, model.input_size)
        self.on_cpu = model.device.type == "cpu"
        pixels = _THREAD_PIXELS * torch.get_num_threads() if self.on_cpu else _GPU_PIXELS
        self.batch_size = min(max(pixels // math.prod(model.input_size), _LEAST_BATCH), _WINDOW)
        self.shape = model.encode(torch.zeros(1, 3, *model.input_size)).shape[1:]

    def __call__(
        self, sources: Iterable[Source], batch_size: int | None, advance: Callable[[int], object]
    ) -> Iterator[Encoded]:
        """Yield the images in order, each as soon as the backbone has seen those before it.

        Args:
            advance: Is told how many more images are done.
        """
        for window in windows(sources):
            yield from self._encode(window, batch_size, advance)

    def _encode(
        self, sources: list[Source], batch_size: int | None, advance: Callable[[int], object]
    ) -> Iterator[Encoded]:
        batch_size = batch_size or self.batch_size
        keys = {index: self._key(name) for index, name in enumerate(map(identify, sources)) if name}
        known = self.cache.get(list(keys.values()))
        found: list[Any] = [known.get(keys.get(index, b"")) for index in range(len(sources))]
        missing = [index for index, feature in enumerate(found) if feature is None]
        batches = [missing[i : i + batch_size] for i in range(0, len(missing), batch_size)]
        decoded: Iterator[list[Pixels]] = (self.read([sources[i] for i in b]) for b in batches)
        # On a CPU, decoding beside the backbone would stall its threads at every layer.
        decoded = decoded if self.on_cpu else one_ahead(decoded)
        done, new = 0, {}
        try:
            for batch, images in zip(batches, decoded, strict=True):
                for index, feature in zip(batch, self._features(images), strict=True):
                    found[index] = feature
                    if isinstance(feature, bytes) and index in keys:
                        new[keys[index]] = feature
                start, done = done, batch[-1] + 1
                advance(done - start)
                yield self._pack(sources[start:done], found[start:done])
        finally:
            self.cache.put(new)
        if done < len(sources):
            advance(len(sources) - done)
            yield self._pack(sources[done:], found[done:])

    def _key(self, name: Name) -> bytes:
        return hashlib.sha256(self.identity + repr(name).encode()).digest()[:16]

    def _features(self, images: list[Pixels]) -> list[Any]:
        """Replace each array by its feature's bytes. Only arrays of one size can share a batch."""
        results: list[Any] = list(images)
        by_size = defaultdict(list)
        for index, image in enumerate(images):
            if isinstance(image, np.ndarray):
                by_size[image.shape].append(index)
        for indices in by_size.values():
            pixels = torch.from_numpy(np.stack([results[index] for index in indices]))
            features = self.model.encode(pixels.permute(0, 3, 1, 2)).cpu().numpy()
            for index, feature in zip(indices, features, strict=True):
                results[index] = feature.tobytes()
        return results

    def _pack(self, sources: Sequence[Source], found: Sequence[Any]) -> Encoded:
        content = bytearray().join(feature for feature in found if isinstance(feature, bytes))
        return Encoded(
            [source if isinstance(source, str) else None for source in sources],
            [error.reason if isinstance(error, UnreadableImage) else None for error in found],
            torch.from_numpy(np.frombuffer(content, np.float32).reshape(-1, *self.shape)),
        )


def model_identity(model: IPEClassifier, pipeline: Compose, config: Mapping[str, Any]) -> bytes:
    """Hash all that a feature depends on but the image. The head is left out."""
    parts = [config["model"].get(part) for part in ("backbone", "neck", "data_preprocessor")]
    libraries = [__version__, *map(version, ("torch", "mmpretrain", "timm", "pillow"))]
    arithmetic = model.predict_precision, model.device.type
    steps = [(type(step).__name__, vars(step)) for step in pipeline.transforms]
    digest = hashlib.sha256(repr([parts, steps, libraries, arithmetic]).encode())
    # The state dict would not do: a PEFT backbone leaves its base weights out of it.
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if name.startswith(("backbone.", "neck.")):
            digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy())
    return digest.digest()


def windows(sources: Iterable[Source]) -> Iterator[list[Source]]:
    """Cut a stream into the runs of images that are looked up together."""
    window, held = [], 0
    for source in sources:
        window.append(source)
        held += source.nbytes if isinstance(source, np.ndarray) else 0
        if len(window) == _WINDOW or held >= _WINDOW_BYTES:
            yield window
            window, held = [], 0
    if window:
        yield window
