"""The labelled images of a plain MMPretrain config."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import BaseDataset
from mmpretrain.registry import DATASETS

from mmpretrain_ipe.datasets.sources import Split
from mmpretrain_ipe.datasets.sources.audit import Audit
from mmpretrain_ipe.datasets.sources.file_source import FileSource
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.preference.groups import place_in_class
from mmpretrain_ipe.utils.class_names import ClassIndex


@dataclass(frozen=True)
class StockImages:
    """A dataset's images, and the names that its labels count, if it has names."""

    split: Split
    classes: Sequence[str] | None

    def under(self, classes: Sequence[str]) -> Split:
        """Label by a model's classes, since a folder that lacks one numbers the rest anew."""
        index, places = ClassIndex(classes), {name: n for n, name in enumerate(classes)}
        found = [index.find(name) for name in distinct_names(self.classes or ())]
        if found and None not in found:
            labels = np.array([places[str(name)] for name in found])[self.split.labels]
            return Split(self.split.images, labels)
        # Folders such as ImageNet's n01440764 stand for the classes in their order.
        is_numbered = not self.classes or (len(found) == len(classes) and not any(found))
        if not is_numbered or self.split.labels.max() >= len(classes):
            odd = self.classes[found.index(None)] if self.classes else self.split.labels.max()
            raise UserError(f"the images have a class {odd}, which the model lacks. Remove it.")
        return self.split


def distinct_names(classes: Sequence[str]) -> list[str]:
    """Number the names that come again, as the second "crane" of ImageNet does."""
    seen, names = Counter[str](), []
    for name in map(str, classes):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return names


def built_in_classes(config: Config) -> Sequence[str]:
    """The classes that the test set's config or type names, without any of its files."""
    dataset = (config.get("test_dataloader") or config.val_dataloader)["dataset"]
    given = dataset.get("classes") or (dataset.get("metainfo") or {}).get("classes")
    if isinstance(given, list | tuple):
        return given
    kind = DATASETS.get(dataset["type"])
    return kind.METAINFO.get("classes", ()) if kind and issubclass(kind, BaseDataset) else ()


class MissingImages(UserError):
    """A config's images are not on this computer."""


class HeldOutFiles(FileSource):
    """A folder or a CSV of labelled images that a model was not trained on."""

    def load_held_out(self, classes: Sequence[str]) -> tuple[Split, np.ndarray, list[str]]:
        """Read all images or, if they are split, those for validation, and their fingerprints."""
        listing = self._list(("val",))
        parts = [name for name, part in listing.parts.items() if len(part)]
        if len(parts) > 1 and "val" not in parts:
            raise UserError(
                f"{self.root} has train and test images, and neither may calibrate a model. Add "
                "a val split, or give a folder of other labelled images."
            )
        part, audit = "val" if "val" in parts else parts[0], Audit(listing.names, listing.notes)
        images = audit.distinct(audit.photos(audit.readable(listing.parts[part])))
        split = listing.relabel(part, self._regrouped(images, listing, audit), classes)
        return split, np.unique(audit.fingerprints(split)), audit.notes


def fingerprints_of(split: Split) -> np.ndarray:
    """What lets a later report leave out these images."""
    audit = Audit(())
    return np.unique(audit.fingerprints(audit.readable(split)))


def config_images(config: Config, loader: str) -> StockImages | None:
    """List the labelled images of one of the config's loaders, downloading nothing."""
    if not config.get(loader):
        return None
    options: Mapping[str, Any] = config[loader]["dataset"]
    while "dataset" in options:  # Wrappers repeat images, which changes no class's rarity.
        options = options["dataset"]
    options = {**options, **({"pipeline": []} if "pipeline" in options else {})}
    with config_errors(loader):
        if "download" in signature(DATASETS.get(options["type"])).parameters:
            options["download"] = False
        try:
            dataset = DATASETS.build(options)
            infos = [dataset.get_data_info(index) for index in range(len(dataset))]
        except (OSError, RuntimeError) as error:
            raise MissingImages(
                f"the images of the config's {loader} cannot be read: {first_line(error)}. Give "
                "labelled images that the model was not trained on as --data."
            ) from error
    infos = [info for info in infos if info.get("gt_label") is not None]
    if not infos:
        return None
    if any(np.size(info["gt_label"]) != 1 for info in infos):
        raise UserError(f"the config's {loader} has several labels an image, which is unsupported.")
    labels = np.array([info["gt_label"] for info in infos], dtype=np.int64).ravel()
    if "img_path" in infos[0]:
        images: Any = [str(Path(info["img_path"]).absolute()) for info in infos]
    else:
        images = np.stack([info["img"] for info in infos])
    return StockImages(Split(images, labels), dataset.metainfo.get("classes"))


def without_test_images(val: Split, test: Split) -> tuple[Split, Split, list[str]]:
    """Keep calibration and scoring apart, though most configs validate on their test set."""
    keys = [list(map(_key, split.images)) for split in (val, test)]
    in_test = set(keys[1])
    own = np.array([key not in in_test for key in keys[0]])
    if own.all():
        return val, test, []
    if own.mean() >= 0.5:
        note = f"{(~own).sum():,} validation images are test images too, and do not calibrate."
        return val.select(own), test, [note]
    # Neighbouring files often show one scene, so each class is cut in the middle.
    labels = torch.from_numpy(val.labels)
    first = own | (2 * place_in_class(labels) < labels.bincount()[labels]).numpy()
    used = {key for key, taken in zip(keys[0], first, strict=True) if taken}
    note = (
        "The config validates on its test images: half of each class calibrates, and only the "
        "other half is scored. Give other labelled images as --data to keep them all for testing."
    )
    return val.select(first), test.select(np.array([key not in used for key in keys[1]])), [note]


def _key(image: str | np.ndarray) -> str | bytes:
    return image.tobytes() if isinstance(image, np.ndarray) else image
