"""One cached pass of CLIP over the training images, and the cues that follow from it."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.logging import print_log
from torch import Tensor
from tqdm import tqdm

from mmpretrain_ipe.cues.cache import cache_root, cached_array, cached_part, digest
from mmpretrain_ipe.cues.clip_model import ClipSource, embed_classes, weights_digest
from mmpretrain_ipe.cues.ranking import best_matches
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import DEFAULT, Decoding
from mmpretrain_ipe.fileio.images import fingerprints, load_image
from mmpretrain_ipe.utils.hardware import default_device, native_bf16

IMAGES_PER_PART = 256
CPU_BATCH = 16


class ClipPass:
    """What CLIP makes of a set of images. CLIP is loaded only for a result that is not cached.

    Args:
        images: Paths, or RGB pixels of shape ``(N, H, W, 3)``.
        source: The model.
        cache_dir: Where results are kept. Defaults to the user's cache.
        decoding: The data set's scale and background.
    """

    def __init__(
        self,
        images: Sequence[str] | np.ndarray,
        source: ClipSource,
        cache_dir: str | Path | None = None,
        decoding: Decoding = DEFAULT,
    ) -> None:
        self.decoding = decoding
        self.images = images
        self.source = source
        self.root = cache_root(cache_dir)
        content = hashlib.sha256(fingerprints(images).astype("<u8").tobytes()).hexdigest()
        self.key = digest(source.identity(), content, *decoding.settings().items())

    @cached_property
    def embeddings(self) -> np.ndarray:
        """The images' unit embeddings in float16, shape ``(N, D)``."""
        path = self.root / f"clip-embeddings-{self.key}.npy"
        return cached_array(path, partial(self._embed_all, path))

    def top_classes(self, classes: Sequence[str], prompt: str, count: int) -> np.ndarray:
        """Return each image's best classes by zero-shot score, shape ``(N, min(count, C))``."""

        def rank() -> np.ndarray:
            texts = embed_classes(self._clip[0], classes, prompt).cpu()
            return best_matches(torch.from_numpy(self.embeddings), texts, count)

        key = digest(self.key, list(classes), prompt, count)
        return cached_array(self.root / f"clip-classes-{key}.npy", rank)

    @cached_property
    def _clip(self) -> tuple[Any, Any]:
        model, preprocess = self.source.load()
        # A name can come to mean other weights, whose texts would not match the cached images.
        current = np.array(weights_digest(model))
        if cached_array(self.root / f"clip-weights-{self.key}.npy", lambda: current) != current:
            raise UserError(
                f"the cached cues were made with other weights than {self.source} now has. "
                f"Restore those weights, or delete {self.root / 'clip-*'}."
            )
        return model.to(default_device()), preprocess

    def _embed_all(self, path: Path) -> np.ndarray:
        print_log(
            f"CLIP looks at {len(self.images):,} images, once. Results are kept in {self.root}.",
            logger="current",
        )
        parts = []
        with tqdm(total=len(self.images), desc="CLIP cues", unit=" images") as bar:
            for start in range(0, len(self.images), IMAGES_PER_PART):
                images = self.images[start : start + IMAGES_PER_PART]
                parts.append(cached_part(path, start, partial(self._embed, images)))
                bar.update(len(images))
        return np.concatenate(parts)

    @torch.no_grad()
    def _embed(self, images: Sequence[str] | np.ndarray) -> np.ndarray:
        model, preprocess = self._clip
        device = model.logit_scale.device
        size = int(np.max(model.visual.image_size))

        def prepare(image: str | np.ndarray) -> Tensor:
            return preprocess(load_image(image, size, self.decoding))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pixels = torch.stack(list(pool.map(prepare, images))).to(device)
        batches = pixels.split(CPU_BATCH if device.type == "cpu" else IMAGES_PER_PART)
        with torch.autocast(device.type, torch.bfloat16, enabled=native_bf16(device)):
            features = torch.cat([model.encode_image(batch) for batch in batches])
        return F.normalize(features.float()).half().cpu().numpy()
