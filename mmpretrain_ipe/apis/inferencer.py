"""Classifying images under any preference."""

import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mmpretrain_ipe.apis.prediction.folding import fold_batch_norms
from mmpretrain_ipe.apis.prediction.inputs import Images, Inputs
from mmpretrain_ipe.apis.prediction.results import Result, to_results
from mmpretrain_ipe.apis.prediction.spool import Spool
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.engine.encoding.cache import FeatureCache
from mmpretrain_ipe.engine.encoding.encoder import Encoded, Encoder
from mmpretrain_ipe.engine.encoding.identity import model_identity
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.preference.names_file import Names
from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.preference.reading import AUTO, Request, is_auto
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.review import review_rule
from mmpretrain_ipe.utils.hardware import default_device


class IPEInferencer:
    """Opens a ``model.pth`` and classifies images. The backbone sees each image only once.

    Args:
        checkpoint: The file that training left.
        device: Defaults to the GPU if there is one.
        reader: A retrained sentence reader.
        cache_dir: A folder that keeps features for later processes. Without, they last as long as
            this object.
        verbose: Show each preference's reading and a progress bar, on standard error.
        names: Other names for the classes, as a mapping or a table, beside those in the model.

    Attributes:
        classes: The class names, in the order of ``pred_scores``.
        steerer: The model's calibration, which turns preferences into policies.
        encoder: The pipeline and the backbone.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | torch.device | None = None,
        reader: str | Path | None = None,
        cache_dir: str | Path | None = None,
        verbose: bool = True,
        names: Names | None = None,
    ) -> None:
        self.device = _usable(device)
        model, self.pipeline, stored = saved = load_model(Path(checkpoint).expanduser())
        self.model, self.classes = model.to(self.device), model.classes
        self.steerer, self.verbose = saved.steerer(reader, names), verbose
        self._this_thread = threading.local()
        shared = cache_dir is not None
        identity = (
            model_identity(model, self.pipeline, stored["config"]["model"]) if shared else b""
        )
        fold_batch_norms(model.backbone)
        self.encoder = Encoder(model, self.pipeline, FeatureCache(cache_dir), identity)

    @property
    def steering(self) -> Policy:
        """The policy that this thread used last, with its ``explanation``."""
        return vars(self._this_thread).get("policy") or self.steerer.steer(UNIFORM)

    def __call__(
        self,
        images: Images,
        preference: Request | Policy | None = None,
        top_k: int = 1,
        review_below: float | None = None,
        batch_size: int | None = None,
    ) -> list[Result]:
        """Classify images.

        Args:
            images: A file, a folder, a Pillow image, a BGR array ``(H, W, 3)`` as for MMPretrain's
                inferencer, a stack of such arrays, or any iterable of these.
            preference: Anything that ``read_preference`` takes, ``"auto"``, or what :meth:`steer`
                gave. Without, the one saved in the model holds, or all classes count alike.
            top_k: Above 1, adds ``top_k``: that many (class, score) pairs, the best first.
            review_below: A label with a lower probability needs review. The default is 0.8, or
                what the preference's rules need.
            batch_size: Images in a pass of the backbone. The default suits the model and device.

        Returns:
            For each image ``pred_label``, ``pred_class``, ``pred_score`` and ``pred_scores``, and
            also ``probability``, ``needs_review``, ``unfamiliar``, ``path`` and ``error``. For an
            unreadable image ``error`` is the reason, and the ``pred_*`` values and the probability
            are None.
        """
        batches = self.stream(images, preference, top_k, review_below, batch_size)
        return [result for batch in batches for result in batch]

    def stream(
        self,
        images: Images | Inputs,
        preference: Request | Policy | None = None,
        top_k: int = 1,
        review_below: float | None = None,
        batch_size: int | None = None,
    ) -> Iterator[list[Result]]:
        """Like a call, but yield the results a batch at a time, in flat memory."""
        if top_k < 1 or (batch_size is not None and batch_size < 1):
            raise UserError(f"the {'top k' if top_k < 1 else 'batch size'} must be 1 or more.")
        inputs = images if isinstance(images, Inputs) else Inputs(images)
        given = None
        if isinstance(preference, Policy):
            if review_below is not None:
                raise UserError("a policy has its own review limit. Give review_below to steer.")
            given = preference
        elif self._needs_images(preference):
            review_rule(None, review_below)
        else:
            given = self._steer(preference, None, review_below)

        def batches() -> Iterator[list[Result]]:
            parts: Iterable[Encoded] = self._encode(inputs, batch_size)
            if (policy := given) is None:
                parts = Spool(parts)
                sample = parts.sample()
                policy = self._steer(UNIFORM if sample is None else AUTO, sample, review_below)
            for part in parts:
                yield to_results(policy, part.features, part.paths, part.errors, top_k)

        return batches()

    def steer(
        self,
        preference: Request | None,
        images: Images | None = None,
        review_below: float | None = None,
    ) -> Policy:
        """Read and explain a preference without classifying. Only ``"auto"`` needs ``images``."""
        sample = None
        if self._needs_images(preference) and images is not None:
            sample = Spool(self._encode(Inputs(images), None)).sample()
        return self._steer(preference, sample, review_below)

    def embed(self, images: Images | Inputs) -> tuple[list[str | None], np.ndarray]:
        """The backbone's features of the readable images, shape ``(N, D)``, or by expert.

        Returns:
            Each of those images' paths, or None for one in memory, and the features.
        """
        inputs = images if isinstance(images, Inputs) else Inputs(images)
        paths, features = [], [torch.zeros(0, *self.encoder.shape)]
        for part in self._encode(inputs, None):
            paths += [p for p, error in zip(part.paths, part.errors, strict=True) if error is None]
            features.append(part.features)
        return paths, torch.cat(features).numpy()

    def _needs_images(self, preference: Request | None) -> bool:
        return is_auto(self.steerer.default if preference is None else preference)

    def _steer(
        self, preference: Request | None, sample: Tensor | None, review_below: float | None
    ) -> Policy:
        policy = self._this_thread.policy = self.steerer.steer(preference, sample, review_below)
        if self.verbose:
            print(*policy.explanation, sep="\n", file=sys.stderr)
        return policy

    def _encode(self, inputs: Inputs, batch_size: int | None) -> Iterator[Encoded]:
        with tqdm(total=inputs.count, unit="image", delay=1, disable=not self.verbose) as bar:
            yield from self.encoder(inputs, batch_size, bar.update)


def _usable(device: str | torch.device | None) -> torch.device:
    try:
        return torch.zeros(1, device=device or default_device()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = first_line(error).split(". ")[0]
        raise UserError(f"the device {device} cannot be used: {cause}. Try cpu.") from error
