"""Checks of the settings that cues and fine-tuning share."""

from mmpretrain_ipe.errors import UserError


def check_count(name: str, value: int, least: int = 1, most: int = 4096) -> int:
    """Return ``value`` if it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return value


def check_prompt(prompt: str) -> str:
    """Return ``prompt`` if it has a place for the class name."""
    if not isinstance(prompt, str) or "{}" not in prompt:
        raise UserError(f"the prompt {prompt!r} needs {{}} where the class name goes.")
    return prompt
