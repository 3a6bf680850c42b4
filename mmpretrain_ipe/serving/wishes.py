"""From the preference in a request to a policy. No part of a request is ever taken for a path."""

import json
from typing import Any

from torch import Tensor

from mmpretrain_ipe.errors import PreferenceError
from mmpretrain_ipe.preference.reading import Request, is_auto, names_a_file
from mmpretrain_ipe.preference.rules_file import parse_rules, to_plain
from mmpretrain_ipe.steering.policy import Policy
from mmpretrain_ipe.steering.steerer import Steerer

#: A preference as JSON holds it: a sentence, numbers, rules, or None for the model's default.
Wish = str | list[Any] | dict[str, Any] | None
_MOST_KEPT = 32


def wish_from_text(text: str) -> Wish:
    """Read a form's field, which holds rules as JSON or anything else as typed."""
    if not text.strip():
        return None
    if "".join(text.split()).startswith(("{", "[{")):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise PreferenceError(f"the rules are not JSON: {error}. Correct them.") from error
    return text


def wish_from_file(content: bytes) -> Wish:
    """Read an uploaded rules file."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PreferenceError("the rules file is not UTF-8. Save it as that.") from error
    return to_plain(parse_rules(text, "the rules file", aliases=False))


class Wishes:
    """Turns wishes into policies, and keeps the latest. Only :meth:`known` is for any thread."""

    def __init__(self, steerer: Steerer) -> None:
        self.steerer = steerer
        self._kept: dict[str, Policy] = {}

    def needs_images(self, wish: Wish) -> bool:
        """Whether the policy is estimated from the images that it will label."""
        return is_auto(self.steerer.default if wish is None else wish)

    def known(self, wish: Wish) -> Policy | None:
        """The policy, if it takes no work."""
        return self._kept.get(json.dumps(wish))

    def policy(self, wish: Wish, unlabelled: Tensor | None = None) -> Policy:
        """Read a wish and meet its targets.

        Args:
            unlabelled: The features from which ``"auto"`` is estimated.
        """
        if self.needs_images(wish):
            return self.steerer.steer(wish, unlabelled)
        if isinstance(wish, str) and names_a_file(wish):
            raise PreferenceError(
                "a request cannot name a file. Send a sentence, rules as JSON, or upload the rules "
                "file itself."
            )
        key = json.dumps(wish)
        policy = self._kept.pop(key, None) or self.steerer.steer(wish)
        self._kept[key] = policy
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return policy

    def set_default(self, preference: Request | None) -> None:
        """Change what stands in for None."""
        self.steerer.set_default(preference)
        self._kept.pop(json.dumps(None), None)
