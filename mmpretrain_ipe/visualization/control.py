"""The preferences that the page's sliders can stop at. The model is run at every one."""

from dataclasses import dataclass

from mmpretrain_ipe.preference.preference import Preference, Vector

_FINE, _COARSE = (1.5, 2, 3, 5, 10, 25, 50, 100), (2, 5, 10, 50)
_MIDDLES = (1 / 4, 1 / 2, 1, 2, 4)
# Stops x images x classes bounds the time, and stops x classes the size of the page.
_MOST_SCORES, _MOST_ROWS = 3e9, 150_000


@dataclass(frozen=True)
class Control:
    """Two sliders. Their stops are numbered tilt by tilt, one middle after another.

    Attributes:
        tilts: The tail's weight over the head's, rising.
        middles: The middle's weight over the geometric mean of the other two, rising.
    """

    tilts: tuple[float, ...]
    middles: tuple[float, ...]

    @property
    def values(self) -> list[str]:
        """Each stop as a user types it after ``--preference``."""
        weights = [(1, m * t**0.5, t) for m in self.middles for t in self.tilts]
        return [",".join(f"{w / min(stop):.3g}" for w in stop) for stop in weights]

    @property
    def titles(self) -> list[str]:
        """Each stop in words."""
        return [
            describe_tilt(tilt).capitalize() + f", mid-sized ×{middle:g}" * (middle != 1)
            for middle in self.middles
            for tilt in self.tilts
        ]

    @property
    def vectors(self) -> list[Vector]:
        """Each stop, read back from its rounded text so that a copy gives the same predictions."""
        numbers = (map(float, value.split(",")) for value in self.values)
        return [Preference((head, medium, tail)).vector for head, medium, tail in numbers]

    @property
    def plain(self) -> slice:
        """The stops that only tilt."""
        start = self.middles.index(1) * len(self.tilts)
        return slice(start, start + len(self.tilts))


def choose_control(num_images: int, num_classes: int) -> Control:
    """The finest control that a test set of this size allows."""
    most = min(_MOST_SCORES / (num_images * num_classes), _MOST_ROWS / num_classes)
    middles = _MIDDLES if num_classes > 2 else (1,)
    for control in (Control(_mirrored(_FINE), middles), Control(_mirrored(_FINE), (1,))):
        if len(control.values) <= most:
            return control
    return Control(_mirrored(_COARSE), (1,))


def describe_tilt(tilt: float) -> str:
    """Name a ratio of tail to head, such as ``rare ×5``."""
    if tilt == 1:
        return "balanced"
    return f"rare ×{tilt:g}" if tilt > 1 else f"frequent ×{1 / tilt:g}"


def _mirrored(ratios: tuple[float, ...]) -> tuple[float, ...]:
    return (*(1 / ratio for ratio in reversed(ratios)), 1, *ratios)
