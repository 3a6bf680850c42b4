"""The datasets of one run, from its ``data_source`` or from MMPretrain's own dataset types."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from mmengine.logging import print_log
from mmpretrain.registry import DATASETS

from mmpretrain_ipe.datasets.batch import collate
from mmpretrain_ipe.datasets.dataset import LongTailDataset
from mmpretrain_ipe.datasets.pipelines import decoding_in, with_decoding
from mmpretrain_ipe.datasets.sources import SOURCES, Split, Splits
from mmpretrain_ipe.datasets.survey import check_test_split, sample_split, survey
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import DEFAULT
from mmpretrain_ipe.preference.groups import shot_groups
from mmpretrain_ipe.utils.processes import first_then_rest

_SPLITS = ("train", "val", "test")


class RunData:
    """Reads the data source once, and only as much of it as the run needs.

    Attributes:
        trained_on: A checkpoint's classes and fingerprints. While these are set, the test split is
            read on its own, without the training images.
        decoding: How every dataset reads its pixels. :meth:`training_set` finds it, and a test
            takes it from the checkpoint.
    """

    def __init__(self, source: Mapping[str, Any] | None) -> None:
        self._config = source
        self.trained_on: tuple[Sequence[str], np.ndarray] | None = None
        self.decoding = DEFAULT

    @cached_property
    def _source(self) -> Any:
        if not self._config:
            raise UserError(
                "the config has no data_source. Add one, or inherit a dataset's config."
            )
        with config_errors("data_source"):
            return SOURCES.build(dict(self._config))

    @cached_property
    def _splits(self) -> Splits:
        splits = first_then_rest(self._source.load)
        _log(splits.notes)
        return splits

    @property
    def seen(self) -> np.ndarray:
        """Fingerprints of the images that are trained or calibrated on."""
        return self._splits.seen if "_splits" in vars(self) else np.zeros(0, np.uint64)

    def training_set(self, config: Mapping[str, Any]) -> Any:
        """Find the decoding that suits the data, and build the training ``dataset`` with it."""
        with config_errors("dataset"):
            given = self.decoding = decoding_in(config)
        if config.get("type") == LongTailDataset.__name__:
            splits = self._splits
            self.decoding, notes = survey(
                splits.train, (splits.val, splits.test), splits.traits, given
            )
            dataset = None
        else:
            dataset = self.dataset(config)
            self.decoding, notes = survey(sample_split(dataset), (), {}, given)
        _log(notes)
        return self.dataset(config) if dataset is None or self.decoding != given else dataset

    def dataset(self, config: Mapping[str, Any]) -> Any:
        """Build the ``dataset`` of one of the config's loaders."""
        config = with_decoding(config, self.decoding)
        if config.get("type") != LongTailDataset.__name__:
            with config_errors("dataset"):
                return DATASETS.build(config)
        split, classes = self._split(config.get("split"))
        with config_errors("dataset"):
            dataset = DATASETS.build({**config, "split": split, "classes": classes})
        dataset.prepare()
        return dataset

    def _split(self, name: Any) -> tuple[Split, Sequence[str]]:
        if name not in _SPLITS:
            raise UserError(f"a dataset's split is {name}. Use {', '.join(_SPLITS)}.")
        if name != "test" or self.trained_on is None:
            splits = self._splits
            by_name = {"train": splits.train, "val": splits.val, "test": splits.test}
            return by_name[name], splits.classes
        split, notes = first_then_rest(partial(self._source.load_test, *self.trained_on))
        _log([*notes, *check_test_split(split, self.decoding)])
        return split, self.trained_on[0]


def training_facts(dataset: Any) -> dict[str, Any]:
    """Read the class names, their counts and the input size from the training set."""
    labels = np.asarray(dataset.get_gt_labels())
    classes = dataset.metainfo.get("classes") or range(labels.max() + 1)
    counts = np.bincount(labels, minlength=len(classes)).tolist()
    _log([f"Training classes by count - {shot_groups(counts).describe()}"])
    size = tuple(collate([dataset[0]])["inputs"].shape[2:])
    return dict(classes=[str(name) for name in classes], class_counts=counts, input_size=size)


def _log(lines: Sequence[str]) -> None:
    for line in lines:
        print_log(line, logger="current")
