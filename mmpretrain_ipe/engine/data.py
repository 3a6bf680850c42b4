"""The datasets of one run, from its ``data_source`` or from MMPretrain's own dataset types."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import print_log
from mmpretrain.registry import DATASETS

from mmpretrain_ipe.datasets.batch import collate
from mmpretrain_ipe.datasets.dataset import is_ours, named_split, prepare_transforms
from mmpretrain_ipe.datasets.pipelines import decoding_in, type_name, with_decoding
from mmpretrain_ipe.datasets.sources import SOURCES, FileSource, Split, Splits
from mmpretrain_ipe.datasets.sources.corrections import CORRECTIONS_FILE
from mmpretrain_ipe.datasets.survey import check_test_split, sample_split, survey
from mmpretrain_ipe.datasets.wrappers import innermost_configs, map_innermost, unwrap
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import DEFAULT
from mmpretrain_ipe.preference.groups import shot_groups
from mmpretrain_ipe.utils.processes import first_then_rest


class RunData:
    """Reads the data source once, and only as much of it as the run needs.

    Args:
        folders: The folders whose corrected labels are applied. A later one's prevail.
        needs_val: Whether a validation share is drawn from a user's files, unless the config says.

    Attributes:
        trained_on: A checkpoint's classes and fingerprints. While these are set, the test split is
            read on its own, without the training images.
        decoding: How every dataset reads its pixels. :meth:`training_set` finds it, and a test
            takes it from the checkpoint.
        drawn: If a wrapper repeats training images, the index of each image of its epoch.
    """

    def __init__(
        self, source: Mapping[str, Any] | None, folders: Sequence[Path] = (), needs_val: bool = True
    ) -> None:
        self._config, self._folders, self._needs_val = source, folders, needs_val
        self.trained_on: tuple[Sequence[str], np.ndarray] | None = None
        self.decoding = DEFAULT
        self.drawn: np.ndarray | None = None

    @cached_property
    def _source(self) -> Any:
        if not self._config:
            raise UserError(
                "the config has no data_source. Add one, or inherit a dataset's config."
            )
        with config_errors("data_source"):
            source = SOURCES.build(dict(self._config))
        if isinstance(source, FileSource):
            source.corrections = [folder / CORRECTIONS_FILE for folder in self._folders]
            if not self._needs_val and "val_share" not in self._config:
                source.val_share = 0
        return source

    @cached_property
    def _splits(self) -> Splits:
        splits = first_then_rest(self._source.load)
        _log(splits.notes)
        return splits

    @property
    def splits(self) -> Splits | None:
        """The source's splits, if they have been read."""
        return vars(self).get("_splits")

    @property
    def seen(self) -> np.ndarray:
        """Fingerprints of the images that are trained or calibrated on."""
        return self.splits.seen if self.splits else np.zeros(0, np.uint64)

    def training_set(self, config: Mapping[str, Any]) -> Any:
        """Find the decoding that suits the data, and build the distinct training images with it."""
        with config_errors("dataset"):
            given = self.decoding = decoding_in(config)
        built = None
        if any(map(is_ours, innermost_configs(config))):
            splits = self._splits
            self.decoding, notes = survey(
                splits.train, (splits.val, splits.test), splits.traits, given
            )
        else:
            built = self._build(config)
            self.decoding, notes = survey(sample_split(built[0]), (), {}, given)
        _log(notes)
        dataset, drawn = self._build(config) if built is None or self.decoding != given else built
        self.drawn = None if len(drawn) == len(dataset) else drawn
        prepare_transforms(dataset)
        return dataset

    def dataset(self, config: Mapping[str, Any]) -> Any:
        """Build the ``dataset`` of the validation or the test loader."""
        dataset, drawn = self._build(config)
        if len(drawn) != len(dataset):
            raise UserError(
                f"{type_name(config)} repeats validation or test images, each of which should "
                "count once. Use it for training only."
            )
        prepare_transforms(dataset)
        return dataset

    def _build(self, config: Mapping[str, Any]) -> tuple[Any, np.ndarray]:
        def with_images(inner: Mapping[str, Any]) -> Mapping[str, Any]:
            if not is_ours(inner):
                return inner
            split, classes = self._split(inner.get("split"))
            return {**inner, "split": split, "classes": classes}

        config = map_innermost(with_images, with_decoding(config, self.decoding))
        try:
            with config_errors("dataset"):
                return unwrap(DATASETS.build(config))
        except ValueError as error:
            if "meta information" not in str(error):
                raise
            raise UserError(
                "the parts of a ConcatDataset differ in their classes or other metainfo. Give "
                "them all the same classes, in the same order."
            ) from error

    def _split(self, name: Any) -> tuple[Split, Sequence[str]]:
        if name != "test" or self.trained_on is None:
            return named_split(self._splits, name), self._splits.classes
        split, notes = first_then_rest(partial(self._source.load_test, *self.trained_on))
        _log([*notes, *check_test_split(split, self.decoding)])
        return split, self.trained_on[0]


def training_facts(dataset: Any, drawn: np.ndarray | None = None) -> dict[str, Any]:
    """Read the class names, their counts and the input size from the training set."""
    labels = np.asarray(dataset.get_gt_labels())
    classes = dataset.metainfo.get("classes") or range(labels.max() + 1)
    counts = np.bincount(labels, minlength=len(classes)).tolist()
    _log([f"Training classes by count - {shot_groups(counts).describe()}"])
    size = tuple(collate([dataset[0]])["inputs"].shape[2:])
    facts = dict(classes=[str(name) for name in classes], class_counts=counts, input_size=size)
    if drawn is not None:
        facts["drawn_counts"] = np.bincount(labels[drawn], minlength=len(classes)).tolist()
    return facts


def _log(lines: Sequence[str]) -> None:
    for line in lines:
        print_log(line, logger="current")
