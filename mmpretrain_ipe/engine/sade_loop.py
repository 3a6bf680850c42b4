"""SADE's test-time step: weigh the experts so that two views of an unlabelled image agree."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from mmpretrain.registry import LOOPS
from torch import Tensor
from torch.nn import functional as F

from mmpretrain_ipe.engine.features import gather
from mmpretrain_ipe.engine.test_loop import SteeredTestLoop
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.preference.groups import place_in_class
from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.preference.scenarios import Scenario
from mmpretrain_ipe.preference.shares import scenario_shares
from mmpretrain_ipe.steering.heads import Logits
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.steerer import Steerer

# The authors' settings.
_BATCH = 128
_LEAST_WEIGHT = 0.05
_SGD: dict[str, Any] = dict(lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4)


def agreement(logits: Tensor, weights: Tensor) -> Tensor:
    """The mean cosine between two views' predictions, from logits ``(E, N, 2, C)``."""
    first, second = torch.tensordot(weights, logits, 1).softmax(-1).unbind(1)
    return F.cosine_similarity(first, second).mean()


def fit_expert_weights(logits: Callable[[Tensor], Tensor], images: Tensor, epochs: int) -> Tensor:
    """Raise :func:`agreement`, until an epoch ends with an expert all but dropped.

    Args:
        logits: Maps indices ``(N,)`` to those images' logits ``(E, N, 2, C)``.
        images: The indices to learn from.

    Returns:
        Weights that sum to 1, shape ``(E,)``.
    """
    sample = logits(images[:1])
    raw = sample.new_zeros(len(sample), requires_grad=True)
    optimizer = torch.optim.SGD([raw], **_SGD)
    generator = torch.Generator().manual_seed(0)
    for _ in range(epochs):
        for batch in images[torch.randperm(len(images), generator=generator)].split(_BATCH):
            optimizer.zero_grad()
            (-agreement(logits(batch), raw.softmax(0))).backward()
            optimizer.step()
        if raw.softmax(0).min() < _LEAST_WEIGHT:
            break
    return raw.detach().softmax(0).cpu()


def scenario_images(scenario: Scenario, labels: Tensor, train_counts: Tensor) -> Tensor:
    """Indices of the largest test set with the scenario's shares: each class's first images."""
    counts = labels.bincount(minlength=len(train_counts))
    shares = scenario_shares(scenario, train_counts, counts)
    kept = (shares * (counts / shares)[counts > 0].min()).round()
    chosen, order = place_in_class(labels) < kept[labels], labels.argsort(stable=True)
    return order[chosen[order]]


@LOOPS.register_module()
class SADETestLoop(SteeredTestLoop):
    """Adds ``adapted/*``: each scenario under expert weights learnt from its unlabelled images.

    The labels only compose a scenario's test set. The two views come from the training
    augmentation, and are drawn once for all scenarios.

    Args:
        epochs: The most passes over a scenario's images.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        evaluator: Any,
        fp16: bool = False,
        flip: bool = False,
        epochs: int = 5,
    ) -> None:
        super().__init__(runner, dataloader, evaluator, fp16, flip)
        if not len(self.model.data_preprocessor.augments):
            raise UserError("SADE compares augmented views. Add data_preprocessor.augments.")
        self.epochs = epochs
        self.expert_weights: dict[str, Tensor] = {}

    def scenario_labels(
        self, policy: Policy, features: Tensor, logits: Logits, vectors: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        labels, uniform = (
            super().scenario_labels(policy, features, logits, vectors),
            [torch.tensor(UNIFORM)],
        )
        for name, weights in self.expert_weights.items():
            weighted = self.model.scorer(features, weights)
            labels[f"adapted/{name}"] = policy.scoring.labels(weighted, uniform)[0]
        return labels

    def scenario_vectors(self, steerer: Steerer) -> dict[str, Tensor]:
        if self.metric is None:
            return {}
        model, (views, labels) = self.model, self._views()
        uniform = torch.tensor(UNIFORM, device=views.device)

        @torch.no_grad()
        def logits(images: Tensor) -> Tensor:
            each = model.steerable_head.experts(views[images].flatten(0, 1))(uniform)
            return each.unflatten(1, (-1, 2))

        for scenario in self.metric.scenarios:
            images = scenario_images(scenario, labels, model.class_counts.cpu())
            weights = fit_expert_weights(logits, images, self.epochs)
            shown = ", ".join(f"{weight:.2f}" for weight in weights)
            self.runner.logger.info(f"Expert weights for {scenario.name}: {shown}")
            self.expert_weights[scenario.name] = weights
        return super().scenario_vectors(steerer)

    @torch.no_grad()
    def _views(self) -> tuple[Tensor, Tensor]:
        """Features of two views of every image ``(N, 2, ...)`` on the device, and the labels."""
        model, batches = self.model, []
        torch.manual_seed(self.runner.seed)
        for batch in self.dataloader:
            pair = [model.data_preprocessor.images(batch["inputs"], True) for _ in range(2)]
            features = torch.stack([model.features(view) for view in pair], dim=1)
            batches.append({k: v.cpu() for k, v in (batch | {"inputs": features}).items()})
        joined = gather(batches)
        return joined["inputs"].to(model.device), joined["labels"]
