"""Testing under free wordings of the scenarios, which show what the sentence reader costs."""

import json
from collections import Counter
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from mmpretrain.registry import LOOPS
from torch import Tensor

from mmpretrain_ipe.engine.test_loop import SteeredTestLoop
from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.language.scoring import HELD_OUT
from mmpretrain_ipe.preference.preference import UNIFORM
from mmpretrain_ipe.steering.heads import Logits
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.steerer import Steerer


@LOOPS.register_module()
class ParaphraseTestLoop(SteeredTestLoop):
    """Adds ``paraphrased/mean``: each scenario steered by five sentences that no reader has seen.

    ``paraphrase1/*`` to ``paraphrase5/*`` are the scores of the single sentences. A refused one
    counts as the uniform preference.
    """

    _policies: dict[str, Policy]

    def scenario_vectors(self, steerer: Steerer) -> dict[str, Tensor]:
        self._policies = {}
        seen: Counter[str] = Counter()
        lines = (HELD_OUT / "paraphrases.jsonl").read_text(encoding="utf-8").splitlines()
        for case in map(json.loads, lines):
            name = case["scenario"]
            seen[name] += 1
            try:
                policy = steerer.steer(case["text"])
            except PreferenceError as error:
                self.runner.logger.info(f"A paraphrase of {name} counts as uniform: {error}")
                policy = steerer.steer(UNIFORM)
            self._policies[f"paraphrase{seen[name]}/{name}"] = policy
        return super().scenario_vectors(steerer)

    def scenario_labels(
        self, policy: Policy, features: Tensor, logits: Logits, vectors: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        labels = {key: each.decide(logits).labels for key, each in self._policies.items()}
        return super().scenario_labels(policy, features, logits, vectors) | labels

    def keep(self, metrics: dict[str, Any], policy: Policy) -> None:
        if scores := [metrics[key] for key in self._policies if key in metrics]:
            mean = metrics["paraphrased/mean"] = fmean(scores)
            self.runner.logger.info(f"Mean accuracy under {len(scores)} paraphrases: {mean:.1f}")
        super().keep(metrics, policy)
