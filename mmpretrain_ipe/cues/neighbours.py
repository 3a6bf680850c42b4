"""Each class's similar classes: from a file, an LLM, the shipped list or the sentence encoder."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from mmengine.logging import print_log

from mmpretrain_ipe.cues.cache import cache_root, cached_array, digest
from mmpretrain_ipe.cues.chat import Endpoint
from mmpretrain_ipe.cues.llm import UNANSWERED, ask_neighbours
from mmpretrain_ipe.cues.names import NameIndex, check_meaningful, in_words
from mmpretrain_ipe.cues.ranking import best_matches, usable_top_k, without_own
from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.preference.language.encoder import DEFAULT_ENCODER, embed

CIFAR100 = Path(__file__).with_name("cifar100_model_written.json")
ENCODER_TOP_K = 5


def class_neighbours(
    classes: Sequence[str],
    endpoint: Endpoint | None = None,
    top_k: int | None = None,
    cache_dir: str | Path | None = None,
) -> list[list[int]]:
    """Find the other classes that are similar to each class, most similar first.

    Args:
        classes: The class names.
        endpoint: The LLM to ask. Without one, nothing is sent anywhere: CIFAR-100's classes get
            the shipped list, and others their nearest names by the sentence encoder.
        top_k: The most neighbours a class gets. By default, all that the LLM or the list gives,
            and five from the encoder.
        cache_dir: Where results are kept. Defaults to the user's cache.
    """
    if endpoint is None and _is_cifar100(classes):
        print_log("LLM cues: the shipped, model-written list for CIFAR-100.", logger="current")
        return read_neighbours(CIFAR100, classes, top_k)
    check_meaningful(classes)
    names = _distinct(in_words(classes))
    root = cache_root(cache_dir)
    nearest = partial(nearest_names, names, root=root)
    encoder_top_k = usable_top_k(ENCODER_TOP_K if top_k is None else top_k, len(names))
    if endpoint is None:
        print_log(
            f"LLM cues: no endpoint is named, so each class's {encoder_top_k} neighbours come "
            "from the sentence encoder alone.",
            logger="current",
        )
        return nearest(encoder_top_k).tolist()

    rows = ask_neighbours(names, endpoint, nearest, root).tolist()
    if unanswered := [own for own, row in enumerate(rows) if row[0] == UNANSWERED]:
        print_log(
            f"LLM cues: {endpoint.model} gave no usable answer for {len(unanswered)} of "
            f"{len(names)} classes, such as {names[unanswered[0]]!r}. Their neighbours come from "
            "the sentence encoder.",
            logger="current",
            level=logging.WARNING,
        )
        fallback = nearest(encoder_top_k)
        for own in unanswered:
            rows[own] = fallback[own].tolist()
    return [[other for other in row if other != own][:top_k] for own, row in enumerate(rows)]


def nearest_names(names: Sequence[str], count: int, root: Path) -> np.ndarray:
    """Return each name's closest others by the sentence encoder, shape ``(C, count)``."""

    def rank() -> np.ndarray:
        vectors = embed(names)
        return without_own(best_matches(vectors, vectors, count + 1), np.arange(len(names)))

    return cached_array(root / f"encoder-{digest(list(names), DEFAULT_ENCODER, count)}.npy", rank)


def read_neighbours(
    path: str | Path, classes: Sequence[str], top_k: int | None = None
) -> list[list[int]]:
    """Read a JSON file of the form ``{"class": ["similar class", ...]}`` into class indices.

    A class that the file leaves out has no neighbours.
    """
    try:
        entries = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise UserError(
            f"cannot read the neighbours in {path}: {cause}. Check the file."
        ) from error
    if not isinstance(entries, dict) or not all(isinstance(v, list) for v in entries.values()):
        raise UserError(f'{path} must have the form {{"class": ["similar class", ...]}}.')
    index = NameIndex(classes)

    def find(name: object) -> int:
        if (found := index.find(str(name))) is None:
            raise UserError(f"{name!r} in {path} is not a training class. Correct or remove it.")
        return found

    neighbours: list[list[int]] = [[] for _ in classes]
    for name, similar in entries.items():
        own = find(name)
        others = dict.fromkeys([*neighbours[own], *map(find, similar)])
        neighbours[own] = [other for other in others if other != own][:top_k]
    return neighbours


def _is_cifar100(classes: Sequence[str]) -> bool:
    found = set(map(NameIndex(classes).find, json.loads(CIFAR100.read_bytes())))
    return found == set(range(len(classes)))


def _distinct(names: Sequence[str]) -> list[str]:
    """Number repeated names, such as ImageNet's two cranes, so that a reply can tell them apart."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct
