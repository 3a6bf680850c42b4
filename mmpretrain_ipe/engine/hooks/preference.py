"""Hooks that bring preferences into a run."""

from collections.abc import Iterable, Sequence
from typing import Any

from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS

from mmpretrain_ipe.engine.features import gather
from mmpretrain_ipe.evaluation.scores import summary_scores
from mmpretrain_ipe.evaluation.tables import format_table
from mmpretrain_ipe.preference.names_file import Names
from mmpretrain_ipe.preference.reading import Request

_COLUMNS = ("balanced", "many", "medium", "few")


@HOOKS.register_module()
class TextPreferenceHook(Hook):
    """Holds the preference for validation and testing. Training is the same for all preferences.

    Args:
        preference: Anything that ``read_preference`` takes, ``"auto"``, or None.
        reader: A retrained sentence reader, which then also gives the ``steered/*`` scores.
        names: Other names for the classes, as a mapping or a table. A trained model keeps them.
    """

    def __init__(
        self,
        preference: Request | None = None,
        reader: str | None = None,
        names: Names | None = None,
    ) -> None:
        self.preference, self.reader, self.names = preference, reader, names

    @classmethod
    def among(cls, hooks: Iterable[Hook]) -> "TextPreferenceHook":
        """A run's hook of this kind, or one without a preference."""
        return next((hook for hook in hooks if isinstance(hook, cls)), cls())

    def before_run(self, runner: Any) -> None:
        """Read the preference at once, so that a bad one stops the run before any long work."""
        runner.steerer.read(self.preference)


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
        steerer, test = runner.steerer, gather(runner.test_loop.batches)
        rows = {}
        for preference in self.preferences:
            predicted = steerer.steer(preference, test["inputs"]).labels(test["inputs"])
            scores = summary_scores(predicted, test["labels"], steerer.scoring.counts)
            rows[f'"{preference}"'] = {k: v for k, v in scores.items() if k in _COLUMNS}
        table = format_table("You say", rows)
        runner.logger.info(f"Test accuracy (%) of one model, by training count\n\n{table}\n")
