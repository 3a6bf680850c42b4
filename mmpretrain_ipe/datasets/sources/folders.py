"""Listing class folders, with or without ``train/``, ``val/`` and ``test/`` above them."""

import os
import re
from collections import defaultdict
from pathlib import Path

from mmpretrain_ipe.datasets.sources.listing import (
    SPLIT_WORDS,
    Listing,
    class_name,
    index_samples,
    lookalikes,
    some,
    training_spellings,
)
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.images import has_image_suffix, image_paths, is_folder, visible_entries


def list_folders(root: Path) -> Listing:
    """List the images below a folder by class and split."""
    notes: list[str] = []
    folders = _split_folders(root, notes)
    found = {part: _class_folders(folder, root, notes) for part, folder in folders.items()}
    declared = frozenset(found.get("train", ()))
    samples = {}
    for part, classes in found.items():
        known = training_spellings(classes, sorted(declared))
        samples[part] = [
            (known.get(name, name), p) for name, paths in classes.items() for p in paths
        ]
    if not any(samples.values()):
        raise UserError(f"{root} holds no class folders with images. {layout_advice(root)}")
    origins = {part: f"{folder.absolute().name}/{{}}" for part, folder in folders.items()}
    names, parts = index_samples(samples, declared)
    return Listing(names, parts, notes, origins, "Rename one of the folders.", declared)


def layout_advice(root: Path) -> str:
    """Say what to do about a path that does not hold two classes."""
    if not root.is_dir():
        return "Add images of another class."
    if tables := [
        entry.path for entry in visible_entries(root) if entry.name.lower()[-4:] == ".csv"
    ]:
        return f"If {tables[0]} holds the labels, pass that file as --data."
    folders = _subfolders(root)
    if len(folders) == 1 and len(_subfolders(folders[0])) > 1:
        return f"If the data set is in {folders[0]}, pass that folder as --data."
    return "Give each class a folder of its own, or pass a CSV of paths and labels as --data."


def _class_folders(folder: Path, root: Path, notes: list[str]) -> dict[str, list[str]]:
    """Map each class of a split to its images."""
    if loose := sum(has_image_suffix(entry.name) for entry in visible_entries(folder)):
        notes.append(f"Left out {loose:,} image(s) in {folder} that are in no class folder.")
    # A link back to these would give every image one label.
    above = {str(root.resolve()), str(folder.resolve())}
    classes: dict[str, list[str]] = defaultdict(list)
    nested = []
    for class_folder in _subfolders(folder):
        paths = list(image_paths(class_folder, set(above)))
        classes[class_name(class_folder.name)] += paths
        if any(path.rpartition(os.sep)[0] != str(class_folder) for path in paths):
            nested.append(class_folder.name)
    if alike := lookalikes(name for name, paths in classes.items() if paths):
        raise UserError(
            f"{folder} holds {alike[0]}/ and {alike[1]}/, which differ only in letter case or "
            "separators. Merge the folders, or give two classes two names."
        )
    if nested:
        notes.append(f"In {folder}, each is one class with all its subfolders: {some(nested)}.")
    return classes


def _split_folders(root: Path, notes: list[str]) -> dict[str, Path]:
    """Find the folder that holds the class folders of each split."""
    folders = [folder for folder in _subfolders(root) if _has_images(folder)]
    named = {folder: part for folder in folders if (part := _split_named(folder.name))}
    # Without class folders inside, "train" is a vehicle and "test tube" is glassware.
    candidates = defaultdict(list)
    for folder, part in named.items():
        if any(map(_has_images, _subfolders(folder))):
            candidates[part].append(folder)
    if not candidates:
        if len(set(named.values())) > 1 and len(named) == len(folders):
            names = some([folder.name for folder in named])
            raise UserError(f"{names} in {root} hold no class folders. {layout_advice(root)}")
        return {"train": root}
    splits = {part: _choose(rivals, part) for part, rivals in candidates.items()}
    strays = [folder.name for folder in folders if folder not in named]
    if strays and not {"train"} < set(splits):
        split = next(iter(splits.values())).name
        raise UserError(
            f"{root} holds the split {split}/ beside {some(strays)}. Move class folders into "
            f"train/ and others away, or rename {split}/ if it is a class."
        )
    if unused := [folder.name for folder in folders if folder not in splits.values()]:
        notes.append(f"Left out folders in {root} that are no split of classes: {some(unused)}.")
    return splits


def _choose(rivals: list[Path], part: str) -> Path:
    """Prefer ``test`` to ``test_blurred``."""
    plain = [folder for folder in rivals if folder.name.lower() in SPLIT_WORDS] or rivals
    if len(plain) > 1:
        raise UserError(f"{some(plain)} could each be the {part} split. Merge them, or keep one.")
    return plain[0]


def _split_named(name: str) -> str | None:
    """Read names such as ``Train``, ``valid``, ``seg_test`` and ``TrainingSet``."""
    words = re.findall("[a-z]+?(?=set|data|images|[^a-z]|$)", name.lower())
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in visible_entries(folder) if is_folder(entry)]


def _has_images(folder: Path) -> bool:
    return any(image_paths(folder))
