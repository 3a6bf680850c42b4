"""CUE's label expansion: transforms that add related classes to a sample's label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.logging import print_log
from mmpretrain.registry import TRANSFORMS

from mmpretrain_ipe.cues.chat import Endpoint
from mmpretrain_ipe.cues.clip import ClipPass
from mmpretrain_ipe.cues.clip_model import DEFAULT_MODEL, DEFAULT_PROMPT, ClipSource
from mmpretrain_ipe.cues.names import check_meaningful
from mmpretrain_ipe.cues.neighbours import class_neighbours, read_neighbours
from mmpretrain_ipe.cues.ranking import usable_top_k, without_own
from mmpretrain_ipe.cues.settings import check_count, check_prompt
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.decoding import Decoding


@TRANSFORMS.register_module()
class ExpandLabelsVLM(BaseTransform):
    """Add the classes that CLIP sees in the image.

    Reads ``sample_idx`` and ``gt_label``. Adds ``cues["vlm"]``: the label and then the best other
    classes, int64 of shape ``(K + 1,)``.

    Args:
        top_k: K, the number of other classes. A small set gets at most half of its classes.
        embedding: Also add ``cues["embedding"]``: the image's unit CLIP embedding less the
            set's mean, float16 of shape ``(D,)``.
        model: An open_clip architecture, ``hf-hub:ORG/NAME`` or ``local-dir:FOLDER``.
        weights: The architecture's pretrained tag or a weights file. Defaults to OpenAI's.
        prompt: The zero-shot prompt, with ``{}`` for the class name.
        cache_dir: Where cues are kept. Defaults to the user's cache.
        decoding: As for ``LoadImage``. Training fills it in.
        soft_share: The share of ``gt_score`` that the other classes get. MMPretrain's own
            classifiers train on that soft label; ``IPEClassifier`` uses the cues instead.
    """

    deterministic = True

    def __init__(
        self,
        top_k: int = 5,
        embedding: bool = False,
        model: str = DEFAULT_MODEL,
        weights: str | None = None,
        prompt: str = DEFAULT_PROMPT,
        cache_dir: str | None = None,
        decoding: Mapping[str, Any] | None = None,
        soft_share: float = 0.2,
    ) -> None:
        self.soft_share = _check_share(soft_share)
        self.decoding = Decoding(**decoding or {})
        self.top_k = check_count("top_k", top_k, least=0)
        self.embedding = embedding
        self.source = ClipSource(model, weights)
        self.prompt = check_prompt(prompt)
        self.cache_dir = cache_dir
        self._others: np.ndarray | None = None

    def prepare(
        self, images: Sequence[str] | np.ndarray, labels: np.ndarray, classes: Sequence[str]
    ) -> None:
        """Compute the cues of a training set, or read them from the cache."""
        check_meaningful(classes)
        self._num_classes = len(classes)
        top_k = usable_top_k(self.top_k, len(classes))
        clip = ClipPass(images, self.source, self.cache_dir, self.decoding)
        ranked = clip.top_classes(classes, self.prompt, top_k + 1)
        self._others = without_own(ranked, labels)
        if self.embedding:
            self._embeddings = clip.embeddings
            self._mean = clip.embeddings.mean(axis=0, dtype=np.float64)
        print_log(
            f"CLIP cues: the label and {top_k} of the {len(classes) - 1} other classes. Zero-shot, "
            f"CLIP is right on {np.mean(ranked[:, 0] == labels):.1%} of the training images.",
            logger="current",
        )

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Add the sample's cues."""
        index = results["sample_idx"]
        others = _prepared(self, self._others)[index]
        cues = {"vlm": np.concatenate([[results["gt_label"]], others], dtype=np.int64)}
        if self.embedding:
            cues["embedding"] = (self._embeddings[index] - self._mean).astype(np.float16)
        _soften(results, others, self.soft_share, self._num_classes)
        return _with_cues(results, cues)


@TRANSFORMS.register_module()
class ExpandLabelsLLM(BaseTransform):
    """Add the classes that are similar to the sample's class.

    Reads ``gt_label``. Adds ``cues["llm"]``: the label and then its neighbours, padded with the
    label to one length for all classes, in int64.

    Args:
        endpoint: The base URL of an OpenAI-compatible chat server. Its key is read from the
            environment. Without one nothing is sent: CIFAR-100 gets the shipped, model-written
            list, and other sets their nearest names by the sentence encoder.
        model: The model's name on that server.
        file: A JSON file ``{"class": ["similar class", ...]}`` to use instead.
        top_k: The most neighbours a class gets. By default, all that the LLM or the list gives,
            and five from the encoder.
        cache_dir: Where cues are kept. Defaults to the user's cache.
        soft_share: As for :class:`ExpandLabelsVLM`.
    """

    deterministic = True

    def __init__(
        self,
        endpoint: str | None = None,
        model: str | None = None,
        file: str | None = None,
        top_k: int | None = None,
        cache_dir: str | None = None,
        soft_share: float = 0.2,
    ) -> None:
        self.soft_share = _check_share(soft_share)
        if endpoint and file:
            raise UserError("ExpandLabelsLLM takes an `endpoint` or a `file`. Leave one out.")
        if model and not endpoint:
            raise UserError(f"the LLM {model} needs an `endpoint`, the base URL of its server.")
        self.endpoint = Endpoint(endpoint, model or "") if endpoint else None
        self.file = file
        self.top_k = None if top_k is None else check_count("top_k", top_k, least=0)
        self.cache_dir = cache_dir
        self._cues: np.ndarray | None = None

    def prepare(
        self, images: Sequence[str] | np.ndarray, labels: np.ndarray, classes: Sequence[str]
    ) -> None:
        """Find each class's neighbours, or read them from the cache. Images are not used."""
        if self.file:
            neighbours = read_neighbours(self.file, classes, self.top_k)
            print_log(f"LLM cues: the neighbours in {self.file}.", logger="current")
        else:
            neighbours = class_neighbours(classes, self.endpoint, self.top_k, self.cache_dir)
        width = max(map(len, neighbours))
        rows = [[own, *row] + [own] * (width - len(row)) for own, row in enumerate(neighbours)]
        self._cues = np.array(rows, dtype=np.int64)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Add the sample's cues."""
        table = _prepared(self, self._cues)
        cue = table[results["gt_label"]].copy()
        _soften(results, cue[cue != results["gt_label"]], self.soft_share, len(table))
        return _with_cues(results, {"llm": cue})


def _prepared(transform: BaseTransform, table: np.ndarray | None) -> np.ndarray:
    if table is None:
        raise UserError(
            f"{type(transform).__name__} has not seen the training set. Use it in a dataloader "
            "that a Runner builds, or call its prepare(images, labels, classes) first."
        )
    return table


def _check_share(share: float) -> float:
    if not isinstance(share, int | float) or not 0 <= share < 0.5:
        raise UserError(f"soft_share is {share!r}. Give a number from 0 to below 0.5.")
    return share


def _soften(results: dict[str, Any], others: np.ndarray, share: float, num_classes: int) -> None:
    if "gt_score" not in results:
        results["gt_score"] = np.eye(1, num_classes, results["gt_label"], dtype=np.float32)[0]
    if len(others):
        results["gt_score"] = results["gt_score"] * (1 - share)
        results["gt_score"][others] += share / len(others)


def _with_cues(results: dict[str, Any], cues: dict[str, np.ndarray]) -> dict[str, Any]:
    results["cues"] = {**results.get("cues", {}), **cues}
    return results
