"""Making ``CheckpointHook``'s ``save_best`` work with this package's scores."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mmengine.hooks import CheckpointHook, Hook

from mmpretrain_ipe.errors import UserError


def with_score_rules(hook: Any) -> Any:
    """Tell a hook's config which scores should fall. MMEngine knows none of their names."""
    if not (isinstance(hook, Mapping) and hook.get("save_best")):
        return hook
    # MMEngine matches keys by substring, so "" makes every other metric higher-is-better.
    return {"greater_keys": [""], "less_keys": ["lt/ece"], **hook}


def watched_scores(hooks: Iterable[Hook]) -> Iterator[str]:
    """The names that ``save_best`` gives."""
    for hook in hooks:
        if isinstance(hook, CheckpointHook) and hook.save_best:
            yield from hook.key_indicators


def check_watched_scores(hooks: Iterable[Hook], metrics: Mapping[str, Any]) -> None:
    """Refuse a ``save_best`` that validation does not report."""
    if unknown := set(watched_scores(hooks)) - {"auto", *metrics}:
        raise UserError(
            f"validation has no score {min(unknown)} for save_best. "
            f"Use one such as {', '.join(list(metrics)[:2])}."
        )
