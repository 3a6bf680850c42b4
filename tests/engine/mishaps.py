"""Running the train command in a process of its own that meets with a mishap."""

import multiprocessing
import os
import resource
import runpy
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import torch

from mmpretrain_ipe.cli import main
from mmpretrain_ipe.engine import runner
from mmpretrain_ipe.engine.test_loop import SteeredTestLoop
from mmpretrain_ipe.engine.train_loop import BatchTrainLoop

# Each process is forked from one that has done the slow imports.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    ["mmpretrain_ipe", "mmpretrain_ipe.components", "sklearn.datasets", "torch._dynamo"]
)


def train(config, work_dir, *arguments, mishap=None):
    """Train, with ``mishap`` as ``(name of a function here, its argument)``."""
    argv = [str(argument) for argument in ("train", config, "--work-dir", work_dir, *arguments)]
    reader, writer = _PROCESSES.Pipe(duplex=False)
    # Only pytest can import this file by name.
    call = (__file__, {"ARGUMENTS": (argv, mishap, writer)}, "__child__")
    process = _PROCESSES.Process(target=runpy.run_path, args=call)
    process.start()
    writer.close()
    with reader, open(reader.fileno(), closefd=False, encoding="utf-8") as output:
        text = output.read()
    process.join()
    return SimpleNamespace(code=process.exitcode, output=text)


def _child(argv, mishap, writer):
    for name, number in (("stdout", 1), ("stderr", 2)):
        os.dup2(writer.fileno(), number)
        # The inherited stream still takes itself for a file that can seek.
        setattr(sys, name, os.fdopen(number, "w", buffering=1, closefd=False))
    torch.set_num_threads(1)
    if mishap:
        globals()[mishap[0]](mishap[1])
    main(argv)


def _before(owner, name, action):
    original = getattr(owner, name)

    def wrapped(*arguments, **options):
        action(*arguments)
        return original(*arguments, **options)

    setattr(owner, name, wrapped)


def _kill(*_):
    # Orphaned loader workers would hold the output open for seconds.
    for worker in multiprocessing.active_children():
        worker.kill()
    os.kill(os.getpid(), signal.SIGKILL)


def killed_in_epoch(epoch):
    _before(
        BatchTrainLoop, "run_iter", lambda loop, i, _: (loop.epoch + 1, i) == (epoch, 1) and _kill()
    )


def killed_while_writing(name):
    write = Path.write_bytes

    def write_half(path, content):
        if path.name.startswith(f".{name}") or path.name == name:
            write(path, content[: len(content) // 2])
            _kill()
        return write(path, content)

    Path.write_bytes = write_half


def killed_before(stage):
    _before(
        *{"calibration": (runner, "calibrate"), "metrics": (SteeredTestLoop, "keep")}[stage], _kill
    )


def disk_fills_in_epoch(epoch):
    _before(
        BatchTrainLoop,
        "run_epoch",
        lambda loop: loop.epoch + 1 == epoch and files_limited_to(50_000),
    )


def files_limited_to(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


if __name__ == "__child__":
    _child(*globals()["ARGUMENTS"])
