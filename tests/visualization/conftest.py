import pytest
import torch

from mmpretrain_ipe.apis.outcomes import judge
from mmpretrain_ipe.preference.prior import class_positions, class_prior
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.steering.anchors import canonical_anchors
from mmpretrain_ipe.steering.labelled import Labelled
from mmpretrain_ipe.visualization.control import choose_control
from mmpretrain_ipe.visualization.findings import Findings


@pytest.fixture(scope="session")
def make_findings():
    """Findings of a stand-in model that wavers between each image's class and one rival."""

    def make(classes, train, test, request=None):
        random = torch.Generator().manual_seed(0)
        counts = torch.tensor(train)
        labels = torch.arange(len(classes)).repeat_interleave(torch.tensor(test))
        rivals = torch.randint(len(classes), labels.shape, generator=random)
        margins = 1 + 2 * torch.randn(labels.shape, generator=random)

        def outcome(vector):
            prior = class_prior(torch.tensor(vector), class_positions(counts))
            predicted = labels.where(margins + prior[labels] > prior[rivals], rivals)
            return judge(predicted, Labelled(None, None, labels, torch.arange(len(labels))), counts)

        control = choose_control(len(labels), len(classes))
        vector = (0.1, 0.1, 0.8) if request else (1 / 3,) * 3
        return Findings(
            title=classes[0],
            classes=classes,
            train_counts=counts,
            labels=labels,
            notes=[f"Not scored: {classes[-1]}"],
            request=request,
            reading=[request] if request else [],
            outlook=[],
            unfamiliar=torch.zeros(len(labels), dtype=torch.bool),
            vector=vector,
            chosen=outcome(vector),
            by_scenario=[outcome(scenario.vector) for scenario in SCENARIOS],
            control=control,
            by_stop=[outcome(vector) for vector in control.vectors],
            anchors=canonical_anchors(SCENARIOS),
            sentences={scenario.name: scenario.vector for scenario in SCENARIOS},
        )

    return make
