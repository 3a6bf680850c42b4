"""The word lists under ``lexicon/``."""

from functools import cache
from pathlib import Path


@cache
def lines(name: str) -> tuple[str, ...]:
    """Read the lines of a list that are not comments."""
    text = (Path(__file__).with_name("lexicon") / f"{name}.txt").read_text(encoding="utf-8")
    return tuple(line for line in text.splitlines() if line and not line.startswith("#"))


@cache
def entries(name: str) -> tuple[str, ...]:
    """Read every entry of a list, whatever line it is on."""
    return tuple(entry for line in lines(name) for entry in line.replace(": ", ", ").split(", "))
