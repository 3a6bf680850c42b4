"""The commands behind ``tools/*.py`` and the ``mmpretrain-ipe`` script.

Each module here has ``add_arguments(parser)`` and ``run(args)``, and imports torch only in ``run``,
so that ``--help`` answers at once.
"""

import argparse
import errno
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.files import FULL_DISK

COMMANDS = tuple(m.name for m in iter_modules(__path__) if not m.name.startswith("_"))
INTERRUPTED = 130
#: Names the folder in which the processes of ``dist_*.sh`` leave their error for the launcher.
ERROR_FOLDER = "MMPRETRAIN_IPE_ERROR_FOLDER"


def run_command(name: str, argv: Sequence[str] | None = None, prog: str | None = None) -> None:
    """Run one command, and turn a user's mistake into one line and a non-zero exit."""
    command = import_module(f"{__name__}.{name}")
    parser = argparse.ArgumentParser(prog=prog, description=command.__doc__)
    command.add_arguments(parser)
    # On a full disk, each line that the log cannot take would print a traceback.
    logging.raiseExceptions = False
    try:
        command.run(parser.parse_args(argv))
    except (UserError, OSError) as error:
        _report(error)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None


def _report(error: Exception) -> None:
    line = f"error: {error}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        line = f"error: cannot write: {error.strerror}. {FULL_DISK}"
    try:
        Path(os.environ[ERROR_FOLDER], str(os.getpid())).write_text(line, encoding="utf-8")
    except (KeyError, OSError):
        print(line, file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> None:
    """Run ``mmpretrain-ipe COMMAND ...``."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="mmpretrain-ipe",
        description="Train on imbalanced images, then say in plain words what matters.",
        epilog="Add --help after a command to see its options.",
    )
    parser.add_argument("command", choices=COMMANDS, type=lambda name: name.replace("-", "_"))
    name = parser.parse_args(argv[:1]).command
    run_command(name, argv[1:], prog=f"{parser.prog} {name}")
