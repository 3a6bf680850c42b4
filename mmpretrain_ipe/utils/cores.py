"""How many cores there are to share among threads, workers and processes."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, which under Slurm are few of the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
