"""One split of a data source, behind an MMPretrain pipeline."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
from mmengine.dataset import BaseDataset, Compose
from mmpretrain.registry import DATASETS, TRANSFORMS
from torch.utils.data import Dataset

from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.utils.processes import first_then_rest

#: MMPretrain's transforms that give the same result every time. Ours say so themselves.
DETERMINISTIC = ("LoadImageFromFile", "Resize", "ResizeEdge", "CenterCrop", "PackInputs")


@runtime_checkable
class DeclaresDeterminism(Protocol):
    """A transform that says whether it gives the same result every time."""

    deterministic: bool


@runtime_checkable
class NeedsTrainingSet(Protocol):
    """A transform that sees all images once, before it transforms any."""

    def prepare(
        self, images: Sequence[str] | np.ndarray, labels: np.ndarray, classes: Sequence[str]
    ) -> None:
        """Take in the paths or RGB pixels, their labels ``(N,)`` and the class names."""


def is_deterministic(transform: object) -> bool:
    """Whether a transform, or its class, may run once and have its result kept."""
    if isinstance(transform, DeclaresDeterminism):
        return transform.deterministic
    kind = transform if isinstance(transform, type) else type(transform)
    return kind.__name__ in DETERMINISTIC


def has_fixed_pipeline(dataset: object) -> bool:
    """Whether a dataset is known to give the same samples on every pass."""
    if not isinstance(dataset, LongTailDataset | BaseDataset):
        return False
    return all(map(is_deterministic, dataset.pipeline.transforms))


def build_pipeline(steps: Sequence[Mapping[str, Any]]) -> Compose:
    """Build the transforms, without ``PackInputs``: batches need no ``DataSample`` objects."""
    return Compose([TRANSFORMS.build(dict(s)) for s in steps if s["type"] != "PackInputs"])


@DATASETS.register_module()
class LongTailDataset(Dataset[dict[str, Any]]):
    """The images of one split. A config names the split, and ``IPERunner`` reads it from
    ``data_source``.

    Args:
        split: The images and labels.
        classes: The class names.
        pipeline: Transforms for one image. A :class:`NeedsTrainingSet` sees all images first.
    """

    def __init__(
        self, split: Split, classes: Sequence[str], pipeline: Sequence[Mapping[str, Any]]
    ) -> None:
        self.split = split
        self.metainfo = {"classes": tuple(classes)}
        self.pipeline = build_pipeline(pipeline)

    def prepare(self) -> None:
        """Let transforms build their cues: the first process computes, the rest read its cache."""
        arguments = self.split.images, self.split.labels, self.metainfo["classes"]
        for transform in self._cue_steps:
            first_then_rest(partial(transform.prepare, *arguments))

    @property
    def image_steps(self) -> list[Any]:
        """The pipeline's transforms of the image, without those that add cues."""
        return [step for step in self.pipeline.transforms if step not in self._cue_steps]

    @property
    def _cue_steps(self) -> list[Any]:
        return [step for step in self.pipeline.transforms if hasattr(step, "prepare")]

    def labels_of(self, index: int) -> dict[str, Any]:
        """A sample with its label and cues, for which no image is read."""
        return Compose(self._cue_steps)(self.get_data_info(index))

    def get_gt_labels(self) -> np.ndarray:
        """All labels, shape ``(N,)``."""
        return self.split.labels

    def __len__(self) -> int:
        return len(self.split)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.pipeline(self.get_data_info(index))

    def get_data_info(self, index: int) -> dict[str, Any]:
        """A sample as it enters the pipeline."""
        image = self.split.images[index]
        source = {"img": image[..., ::-1]} if isinstance(image, np.ndarray) else {"img_path": image}
        return {**source, "gt_label": int(self.split.labels[index]), "sample_idx": index}
