"""Hooks that bring preferences into a run."""

from collections.abc import Sequence
from typing import Any

from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from mmpretrain_ipe.engine.features import gather
from mmpretrain_ipe.evaluation.scores import summary_scores
from mmpretrain_ipe.evaluation.tables import format_table
from mmpretrain_ipe.models.steering import steer
from mmpretrain_ipe.preference.reading import Request, is_auto, read_preference

_COLUMNS = ("balanced", "many", "medium", "few")


@HOOKS.register_module()
class TextPreferenceHook(Hook):
    """Applies a preference to validation and testing. Training is the same for all preferences.

    Args:
        preference: A sentence, ``(head, medium, tail)``, a CSV's path, ``"auto"``, or None.
        reader: A retrained sentence reader, which then also gives the ``steered/*`` scores.
    """

    def __init__(self, preference: Request | None = None, reader: str | None = None) -> None:
        self.preference, self.reader = preference, reader

    def before_run(self, runner: Any) -> None:
        """Read the preference at once, so that a bad one stops the run before any long work."""
        if self.preference is not None and not is_auto(self.preference):
            self.preference = read_preference(
                self.preference, runner.classifier.classes, self.reader
            )
        runner.preference, runner.reader = self.preference, self.reader


@HOOKS.register_module()
class PreferenceTableHook(Hook):
    """Ends a training run with a table of what each of some preferences does on the test set."""

    priority = "LOWEST"

    def __init__(self, preferences: Sequence[Request]) -> None:
        self.preferences = preferences
        self.trained = False

    def after_train(self, runner: Any) -> None:
        self.trained = True

    def after_test(self, runner: Any) -> None:
        if not self.trained:
            return
        model, test = runner.classifier, gather(runner.test_loop.batches)
        steerings = [steer(model, p, test["inputs"], runner.reader) for p in self.preferences]
        rows = {}
        for preference, predicted in zip(
            self.preferences, model.labels(test["inputs"], steerings), strict=True
        ):
            scores = summary_scores(predicted, test["labels"], model.class_counts.cpu())
            rows[f'"{preference}"'] = {k: v for k, v in scores.items() if k in _COLUMNS}
        table = format_table("You say", rows)
        runner.logger.info(f"Test accuracy (%) of one model, by training count\n\n{table}\n")
