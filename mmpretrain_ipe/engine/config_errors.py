"""Telling a mistake in a config from a failure inside the component that it names."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from traceback import walk_tb
from types import FrameType

from mmpretrain_ipe.errors import UserError, first_line

# These check a config's types, keywords and values with KeyError, TypeError and assert.
_CHECKERS = ("mmengine", "mmcv", "mmpretrain", "inspect")


@contextmanager
def config_errors(part: str) -> Iterator[None]:
    """Report in one line why a part of a config cannot be built, and who is at fault."""
    try:
        yield
    except (KeyError, TypeError, AssertionError) as error:
        # The first frame is this function's, and the second that of the block.
        inner = list(walk_tb(error.__traceback__))[2:]
        if inner and not _blames_config(error, inner[-1][0]):
            frame, line = inner[-1]
            raise UserError(
                f"{frame.f_code.co_name} in {frame.f_code.co_filename}, line {line}, raised "
                f"{type(error).__name__}: {first_line(error)}. Add --debug to see the traceback."
            ) from error
        cause = first_line(Exception(*error.args)).split(". Please check")[0]
        if "unexpected keyword" in cause:
            cause += ". Correct it or, if it is inherited from another type, add _delete_=True"
        raise UserError(f"the config's {part} cannot be built: {cause}.") from error


def _blames_config(error: Exception, frame: FrameType) -> bool:
    if frame.f_globals.get("__name__", "").partition(".")[0] in _CHECKERS:
        return True
    # A component may pass the config's keywords on, to its base class or to a library.
    keyword = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    options = (value for value in frame.f_locals.values() if isinstance(value, Mapping))
    return keyword is not None and any(keyword[1] in given for given in options)
