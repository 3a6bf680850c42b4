"""LSC's test-time step: correct the logits by a prior that is estimated from unlabelled images."""

from collections.abc import Mapping
from typing import Any

import torch
from mmpretrain.registry import LOOPS
from torch import Tensor

from mmpretrain_ipe.engine.features import gather
from mmpretrain_ipe.engine.sade_loop import scenario_images
from mmpretrain_ipe.engine.test_loop import SteeredTestLoop
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.heads.lsc_head import LSCHead
from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.steering.heads import Logits
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.steerer import Steerer


@LOOPS.register_module()
class LSCTestLoop(SteeredTestLoop):
    """Adds ``adapted/*``: each scenario under the prior that ``LSCHead`` finds in its images.

    The labels only compose a scenario's test set.
    """

    def __init__(self, runner: Any, dataloader: Any, evaluator: Any, **options: Any) -> None:
        super().__init__(runner, dataloader, evaluator, **options)
        if not isinstance(self.model.head, LSCHead):
            raise UserError("LSCTestLoop needs an LSCHead. Use SteeredTestLoop with other heads.")
        self.corrections: dict[str, Tensor] = {}

    def scenario_vectors(self, steerer: Steerer) -> dict[str, Tensor]:
        model, test = self.model, gather(self.batches)
        for scenario in self.metric.scenarios if self.metric else ():
            images = scenario_images(scenario, test["labels"], model.class_counts.cpu())
            log_prior = model.head.estimate_prior(test["inputs"][images].to(model.device))
            # log q counts once in the sum of the experts' logits, of which we take the mean.
            self.corrections[scenario.name] = log_prior / len(model.head.weight)
        return super().scenario_vectors(steerer)

    def scenario_labels(
        self, policy: Policy, features: Tensor, logits: Logits, vectors: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        labels = super().scenario_labels(policy, features, logits, vectors)
        uncorrected = logits(torch.tensor(UNIFORM))
        for name, correction in self.corrections.items():
            labels[f"adapted/{name}"] = (uncorrected + correction).argmax(1).cpu()
        return labels
