"""The vectors with which a model meets the test distributions of the literature."""

from collections.abc import Sequence

from torch import Tensor

from mmpretrain_ipe.preference.language import scenario_readings
from mmpretrain_ipe.preference.preference import Preference
from mmpretrain_ipe.preference.scenarios import Scenario
from mmpretrain_ipe.steering.steerer import Steerer


def scenario_vectors(steerer: Steerer, scenarios: Sequence[Scenario]) -> dict[str, Tensor]:
    """Give ``vector/NAME`` for each scenario's vector, and ``steered/NAME`` for its sentence."""
    readings = scenario_readings(steerer.reader)
    preferences = {f"vector/{s.name}": Preference(s.vector) for s in scenarios} | {
        f"steered/{s.name}": Preference(readings[s.name], text=s.sentence)
        for s in scenarios
        if s.sentence
    }
    return {key: steerer.vector_for(preference) for key, preference in preferences.items()}
