"""Classifying images under any preference."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor
from tqdm import tqdm

from mmpretrain_ipe.apis.prediction.cache import FeatureCache
from mmpretrain_ipe.apis.prediction.encoding import Encoder, model_identity
from mmpretrain_ipe.apis.prediction.folding import fold_batch_norms
from mmpretrain_ipe.apis.prediction.inputs import Images, Inputs
from mmpretrain_ipe.apis.prediction.recent import Recent
from mmpretrain_ipe.apis.prediction.results import Result, Scored, score, to_results
from mmpretrain_ipe.apis.prediction.spool import Spool
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.errors import PreferenceError, UserError, first_line
from mmpretrain_ipe.models.classifier import BALANCED, Steering
from mmpretrain_ipe.models.steering import steer
from mmpretrain_ipe.preference.reading import Request, is_auto
from mmpretrain_ipe.utils.hardware import default_device

REVIEW_BELOW = 0.8
Part = TypeVar("Part")


class IPEInferencer:
    """Opens a ``model.pth`` and classifies images. The backbone sees each image only once.

    Args:
        checkpoint: The file that training left.
        device: Defaults to the GPU if there is one.
        reader: A retrained sentence reader.
        cache_dir: A folder that keeps features for later processes. Without, they last as long as
            this object.
        verbose: Show each preference's reading and a progress bar, on standard error.

    Attributes:
        classes: The class names, in the order of ``pred_scores``.
        steering: The last preference in the model's terms, with its ``explanation``.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | torch.device | None = None,
        reader: str | Path | None = None,
        cache_dir: str | Path | None = None,
        verbose: bool = True,
    ) -> None:
        self.device = _usable(device)
        model, self.pipeline, stored = load_model(Path(checkpoint).expanduser())
        fold_batch_norms(model.backbone)
        self.model, self.classes = model.to(self.device), model.classes
        self.reader, self.verbose = reader, verbose
        self.steering = BALANCED
        shared = cache_dir is not None
        identity = model_identity(model, self.pipeline, stored["config"]) if shared else b""
        self._encoder = Encoder(model, self.pipeline, FeatureCache(cache_dir), identity)
        self._recent = Recent(self._encoder)

    def __call__(
        self,
        images: Images,
        preference: Request | None = None,
        top_k: int = 1,
        review_below: float = REVIEW_BELOW,
        batch_size: int | None = None,
    ) -> list[Result]:
        """Classify images.

        Args:
            images: A file, a folder, a Pillow image, a BGR array ``(H, W, 3)`` as for MMPretrain's
                inferencer, a stack of such arrays, or any iterable of these.
            preference: A sentence, ``(head, medium, tail)``, a CSV's path, a ``Preference``, or
                ``"auto"``. Without, all classes count alike.
            top_k: Above 1, adds ``top_k``: that many (class, score) pairs, the best first.
            review_below: A label with a lower score needs review, as does one that is not the
                first choice without the preference.
            batch_size: Images in a pass of the backbone. The default suits the model and device.

        Returns:
            For each image ``pred_label``, ``pred_class``, ``pred_score`` and ``pred_scores``, and
            also ``path``, ``needs_review`` and ``error``. For an unreadable image ``error`` is the
            reason, and the ``pred_*`` values are None.
        """
        batches = self._classify(images, preference, top_k, review_below, batch_size, remember=True)
        return [result for batch in batches for result in batch]

    def stream(
        self,
        images: Images | Inputs,
        preference: Request | None = None,
        top_k: int = 1,
        review_below: float = REVIEW_BELOW,
        batch_size: int | None = None,
    ) -> Iterator[list[Result]]:
        """Like a call, but yield the results a batch at a time, in flat memory."""
        return self._classify(images, preference, top_k, review_below, batch_size, remember=False)

    def _classify(
        self,
        images: Images | Inputs,
        preference: Request | None,
        top_k: int,
        review_below: float,
        batch_size: int | None,
        remember: bool,
    ) -> Iterator[list[Result]]:
        if top_k < 1 or (batch_size is not None and batch_size < 1):
            raise UserError(f"the {'top k' if top_k < 1 else 'batch size'} must be 1 or more.")
        if not 0 <= review_below <= 1:
            raise UserError(f"a score is never {review_below:g}. Give a review limit from 0 to 1.")
        inputs = images if isinstance(images, Inputs) else Inputs(images)
        given = None if is_auto(preference) else self._steer(preference)

        def batches() -> Iterator[list[Result]]:
            if (steering := given) is None:
                spool = Spool(self._run(self._encoder, inputs, batch_size))
                sample = spool.sample()
                steering = self._steer(None if sample is None else preference, sample)
                parts: Iterator[Scored] = (score(self.model, part) for part in spool)
            elif remember:
                parts = self._run(self._recent, inputs, batch_size)
            else:
                parts = (score(self.model, p) for p in self._run(self._encoder, inputs, batch_size))
            for part in parts:
                yield to_results(part, self.classes, steering, top_k, review_below)

        return batches()

    def steer(self, preference: Request | None, images: Images | None = None) -> Steering:
        """Read and explain a preference without classifying. Only ``"auto"`` needs ``images``."""
        if not is_auto(preference):
            return self._steer(preference)
        inputs = Inputs([] if images is None else images)
        sample = Spool(self._run(self._encoder, inputs, None)).sample()
        if sample is None:
            raise PreferenceError('"auto" is estimated from images. Give some that can be read.')
        return self._steer(preference, sample)

    def _steer(self, preference: Request | None, sample: Tensor | None = None) -> Steering:
        steering = self.steering = steer(self.model, preference, sample, self.reader)
        if self.verbose and steering.explanation:
            print(*steering.explanation, sep="\n", file=sys.stderr)
        return steering

    def _run(
        self, stage: Callable[..., Iterator[Part]], inputs: Inputs, batch_size: int | None
    ) -> Iterator[Part]:
        with tqdm(total=inputs.count, unit="image", delay=1, disable=not self.verbose) as bar:
            yield from stage(inputs, batch_size, bar.update)


def _usable(device: str | torch.device | None) -> torch.device:
    try:
        return torch.zeros(1, device=device or default_device()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = first_line(error).split(". ")[0]
        raise UserError(f"the device {device} cannot be used: {cause}. Try cpu.") from error
