"""Dataloader workers where processes are spawned and not forked, as on Windows and macOS.

A spawned process first runs its parent's script again, which would start a second training.
"""

import multiprocessing
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from mmpretrain_ipe.errors import UserError


@contextmanager
def sparing_main_script(payload: object) -> Iterator[None]:
    """Processes started in the block run the script only if ``payload`` uses what it defines."""
    if multiprocessing.get_start_method() == "fork" or b"__main__" in pickle.dumps(payload):
        yield
        return
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def refuse_repeated_script() -> None:
    """Stop a spawned process that has met a call of ``train`` while it imports the script."""
    # multiprocessing sets this during that import, and checks it itself in the same way.
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise UserError(
            "dataloader workers must import this script for the transforms that it defines. Put "
            'its call of train() under `if __name__ == "__main__":`.'
        )
