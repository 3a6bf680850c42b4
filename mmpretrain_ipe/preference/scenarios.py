"""The test distributions of the long-tail literature, each with its vector and its sentence."""

from collections.abc import Iterable
from dataclasses import dataclass

from mmpretrain_ipe.preference.preference import Preference, Vector

RATIOS = (50, 25, 10, 5, 2)
_SENTENCES = {
    50: "Almost everything we will see belongs to the {} classes.",
    25: "Put a very strong emphasis on the {} classes.",
    10: "The {} classes should clearly come first.",
    5: "Give moderately more weight to the {} classes.",
    2: "Tilt just a little toward the {} classes.",
}


@dataclass(frozen=True)
class Scenario:
    """A test distribution in which the rarest training class is ``slope`` times the commonest.

    Attributes:
        name: ``forward50`` ... ``uniform`` ... ``backward50``.
        slope: Below 1 for forward scenarios, above 1 for backward ones.
        sentence: The fixed sentence that describes it; only the standard ratios have one.
    """

    name: str
    slope: float
    sentence: str | None

    @property
    def vector(self) -> Vector:
        """The canonical preference, whose class prior is this distribution."""
        return Preference((1, self.slope**0.5, self.slope)).vector


def make_scenarios(ratios: Iterable[int] = RATIOS) -> tuple[Scenario, ...]:
    """List the scenarios of the given imbalance ratios, from most forward to most backward."""

    def skewed(name: str, ratio: int, slope: float, word: str) -> Scenario:
        sentence = _SENTENCES[ratio].format(word) if ratio in _SENTENCES else None
        return Scenario(f"{name}{ratio}", slope, sentence)

    rising = sorted(ratios)
    return (
        *(skewed("forward", ratio, 1 / ratio, "frequent") for ratio in reversed(rising)),
        Scenario("uniform", 1.0, "All classes count the same to us."),
        *(skewed("backward", ratio, ratio, "rare") for ratio in rising),
    )


SCENARIOS = make_scenarios()
