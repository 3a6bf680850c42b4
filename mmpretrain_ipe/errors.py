"""Errors whose message is meant for the user."""


class UserError(Exception):
    """A problem that the user can fix. The message is one line with the cause and the remedy."""


class PreferenceError(UserError, ValueError):
    """A preference that cannot be read or applied."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error to a cause that fits into a one-line message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
