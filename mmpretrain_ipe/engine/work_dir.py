"""The files of a work directory: one run writes there at a time, and no earlier result is lost."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

from mmpretrain_ipe.engine.checkpoint import MODEL_FILE
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.metrics_file import METRICS_FILE
from mmpretrain_ipe.evaluation.suspects import SUSPECTS_FILE
from mmpretrain_ipe.fileio.files import remove_unfinished
from mmpretrain_ipe.fileio.outputs import recorded_outputs
from mmpretrain_ipe.utils.processes import on_first
from mmpretrain_ipe.utils.spawning import refuse_repeated_script

EPOCH_FILE = "epoch_{}.pth"
# The loader workers of a killed run take up to five seconds to notice, and may share its lock.
_LOCK_SECONDS = 6
_MODEL_OUTPUTS = (".html", ".htm", ".png", ".onnx")


@contextmanager
def reserved(work_dir: Path) -> Iterator[None]:
    """Keep other training runs out until the block or this process ends."""
    refuse_repeated_script()
    lock = FileLock(work_dir / ".training.lock")

    def acquire() -> None:
        try:
            lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout as error:
            raise UserError(
                f"another run is training in {work_dir}. Wait for it, or choose another --work-dir."
            ) from error
        for pattern in ("*.pth", METRICS_FILE, SUSPECTS_FILE):
            remove_unfinished(work_dir, pattern)

    on_first(acquire)
    try:
        yield
    finally:
        lock.release()


def epoch_checkpoints(work_dir: Path) -> list[Path]:
    """The checkpoints of whole epochs, oldest first."""
    numbered = {
        int(match[1]): path
        for path in work_dir.glob(EPOCH_FILE.format("*"))
        if (match := re.fullmatch(r"epoch_(\d+)", path.stem))
    }
    return [numbered[epoch] for epoch in sorted(numbered)]


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The last whole checkpoint. MMEngine's pointer to it is not written atomically."""
    return next(reversed(epoch_checkpoints(work_dir)), None)


def earlier_results(work_dir: Path, resumed: Path | None) -> list[Path]:
    """The files that a run would overwrite, or that a later resume could mistake for its own.

    Args:
        resumed: The checkpoint that the run goes on from. It and those before it stay the run's.
    """
    checkpoints = epoch_checkpoints(work_dir)
    resolved = [path.resolve() for path in checkpoints]
    if resumed is not None and resumed.resolve() in resolved:
        checkpoints = checkpoints[resolved.index(resumed.resolve()) + 1 :]
    else:
        checkpoints += work_dir.glob("best_*.pth")
    results = [work_dir / MODEL_FILE, work_dir / METRICS_FILE, work_dir / SUSPECTS_FILE]
    if results[0].exists():
        results += _made_from_model(work_dir)
    return [*filter(Path.exists, results), *checkpoints]


def _made_from_model(work_dir: Path) -> list[Path]:
    """Reports, their figures and ONNX files, which would pass for a new model's."""
    # Release 0.1.0 kept no record of its outputs, so the default names count too.
    files = {work_dir / "model.onnx"}
    if (page := work_dir / "report.html").exists():
        from mmpretrain_ipe.visualization.page import figure_paths

        files |= {page, *figure_paths(page).values()}
    recorded = recorded_outputs(work_dir)
    return sorted(files | {path for path in recorded if path.suffix.lower() in _MODEL_OUTPUTS})


def set_aside(paths: Iterable[Path], work_dir: Path, timestamp: str) -> Path:
    """Move files into a new folder of the work directory, and return it."""
    folder = Path(mkdtemp(prefix=f"before_{timestamp}_", dir=work_dir))
    folder.chmod(work_dir.stat().st_mode)
    for path in paths:
        path.rename(folder / path.name)
    return folder
