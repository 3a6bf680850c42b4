"""Running each part of the benchmark in a process of its own, so that its memory is its own."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

Figures = dict[str, float]


def isolated(part: Callable[..., Figures], *arguments: Any) -> Figures:
    """Run a part in a fresh process, and add its peak memory to its figures."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_memory, part, *arguments).result()


def _with_memory(part: Callable[..., Figures], *arguments: Any) -> Figures:
    import torch

    figures = part(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    figures["peak memory (GB)"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    if torch.cuda.is_available():
        figures["peak GPU memory (GB)"] = torch.cuda.max_memory_allocated() / 1e9
    return figures


def time_start_up() -> Figures:
    """Time ``train --help``, and the imports that any real command needs."""
    programs = {
        "train --help (s)": "from mmpretrain_ipe.cli import main; main(['train', '--help'])",
        "imports (s)": "import mmpretrain_ipe.components",
    }
    figures = {}
    for name, program in programs.items():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.DEVNULL)
        figures[name] = time.perf_counter() - start
    return figures
