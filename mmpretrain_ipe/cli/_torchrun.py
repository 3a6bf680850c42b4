"""torchrun, which ends with the processes' own message where they fail by a user's mistake."""

import logging
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mmpretrain_ipe.cli import ERROR_FOLDER, INTERRUPTED
from mmpretrain_ipe.errors import first_line
from mmpretrain_ipe.utils.cores import usable_cores


def main() -> None:
    """Take torchrun's arguments, and share the cores among the processes."""
    from torch.distributed import DistError, run
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    args = run.parse_args(sys.argv[1:])
    if not args.nproc_per_node.isdecimal() or not (processes := int(args.nproc_per_node)):
        sys.exit(f"error: {args.nproc_per_node} is no number of processes. Give one, such as 2.")
    share = str(max(1, usable_cores() // processes))
    os.environ.setdefault("MKL_NUM_THREADS", os.environ.setdefault("OMP_NUM_THREADS", share))
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").disabled = True
    with TemporaryDirectory() as folder:
        os.environ[ERROR_FOLDER] = folder
        try:
            run.run(args)
        except ChildFailedError as failure:
            lines = (path.read_text(encoding="utf-8") for path in Path(folder).iterdir())
            sys.exit("\n".join(sorted(set(lines) - {""})) or str(failure))
        except SignalException:
            sys.exit(INTERRUPTED)
        except DistError as error:
            sys.exit(
                f"error: the processes cannot meet at {args.master_addr}:{args.master_port}: "
                f"{first_line(error)}. Check MASTER_ADDR, or choose another PORT."
            )


if __name__ == "__main__":
    main()
