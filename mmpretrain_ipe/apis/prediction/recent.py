"""The head's work on recent images, so that a new preference costs only its own small part."""

from collections.abc import Callable, Iterable, Iterator

import torch

from mmpretrain_ipe.apis.prediction.encoding import Encoded, Encoder, windows
from mmpretrain_ipe.apis.prediction.inputs import Name, Source, identify
from mmpretrain_ipe.apis.prediction.results import Scored, score

MAX_BYTES = 2**28
# An image's share: a logit a class from each of a few experts, and its name and low-rank feature.
_BYTES_A_CLASS, _BYTES_AN_IMAGE = 16, 800


class Recent:
    """Remembers runs of images. The same images in another order go to the feature cache."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._runs: dict[tuple[Name | None, ...], Scored] = {}
        self._room = MAX_BYTES // (_BYTES_A_CLASS * len(encoder.model.classes) + _BYTES_AN_IMAGE)
        self._held = 0

    def __call__(
        self, sources: Iterable[Source], batch_size: int | None, advance: Callable[[int], object]
    ) -> Iterator[Scored]:
        """Yield the images ready for any preference, and tell ``advance`` how many were done."""
        for window in windows(sources):
            names = tuple(map(identify, window))
            if (scored := self._runs.get(names)) is not None:
                advance(len(window))
            else:
                parts = list(self._encoder.complete(window, names, batch_size, advance))
                scored = score(self._encoder.model, _join(parts))
                self._keep(names, scored)
            yield scored

    def _keep(self, names: tuple[Name | None, ...], scored: Scored) -> None:
        # An error may pass, as on a network drive, so such an image is tried again.
        if any(scored.errors) or None in names or len(names) > self._room:
            return
        if self._held + len(names) > self._room:
            self._runs, self._held = {}, 0
        self._runs[names] = scored
        self._held += len(names)


def _join(parts: list[Encoded]) -> Encoded:
    return Encoded(
        [path for part in parts for path in part.paths],
        [error for part in parts for error in part.errors],
        torch.cat([part.features for part in parts]),
    )
